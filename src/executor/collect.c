/* What became of a saga step's children, and the step's result. */
#include "executor/family.h"

#include "common/int.h"

#include "executor/journal.h"

#define MAX_BYTES_OF_RESULTS MAX_PAYLOAD_BYTES

/* As stored, and without a lock of its own. */
LockedSaga ReadChild(const char *id)
{
    LockedSaga child = {.row = ReadSaga(id)};

    if (child.row.definitionId == 0 || !UnpackSaga(&child))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("child saga \"%s\" is missing or unreadable", id));
    return child;
}

/* A child that has stood by has no deadline. */
static bool HasSucceeded(const LockedSaga *child)
{
    return child->saga.status == STATUS_COMPLETED ||
           (child->saga.deadline == NEVER && !child->saga.turnedBack);
}

/* Has room for at least "count" items, and raises that to all that have had a child. */
ItemsChildren *ChildrenByItem(const LockedSaga *parent, int step, int *count)
{
    const List *links = FindChildren(parent->row.id, step, false);

    if (links != NIL)
        *count = Max(*count, ((const ChildLink *)llast(links))->item + 1);

    ItemsChildren *items = palloc0(sizeof(ItemsChildren) * *count);

    foreach_ptr (const ChildLink, link, links) {
        LockedSaga child = ReadChild(link->id);

        items[link->item].latest = link;
        if (HasSucceeded(&child))
            items[link->item].succeeded = link;
    }
    return items;
}

static const ChildLink *CountedChild(const ItemsChildren *item)
{
    return item->succeeded != NULL ? item->succeeded : item->latest;
}

static Jsonb *ResultsOf(LockedSaga *child)
{
    Bitmapset *steps = NULL;

    for (int step = 0; step < child->definition->plan.stepCount; step++) {
        if (child->saga.steps[step].resultVersion != 0)
            steps = bms_add_member(steps, step);
    }
    return SagaResults(child, steps);
}

/* An amendment may have shortened the list since earlier children failed. */
static int CountItems(LockedSaga *parent, int step)
{
    const StepSpec *spec = &parent->definition->specs[step];
    JsonbValue *list = NULL;

    if (spec->each == NULL)
        return 1;
    if (EvaluatePath(spec->each, StepDocument(parent, spec, SagaInput(parent)), &list) != NULL ||
        !JsonIsArray(list))
        return PG_INT32_MAX;
    return JsonLength(list);
}

/* A sum that is unknown is left out of the result, so that no step can send a wrong one. */
typedef struct Sum {
    int64 amount;
    const char *currency; /* or NULL */
    bool isUnknown;
} Sum;

static void AddTo(Sum *sum, Sum part)
{
    sum->isUnknown |= part.isUnknown || pg_add_s64_overflow(sum->amount, part.amount, &sum->amount);
    if (sum->currency == NULL)
        sum->currency = part.currency;
    else if (part.currency != NULL && strcmp(part.currency, sum->currency) != 0)
        sum->isUnknown = true;
}

static bool NamesAmount(const Definition *definition)
{
    foreach_ptr (const Fact, fact, definition->facts) {
        if (fact->kind == FACT_AMOUNT)
            return true;
    }
    return false;
}

static Sum AmountUnder(const Definition *definition, const LockedSaga *child, Jsonb *input)
{
    if (!NamesAmount(definition))
        return (Sum){.isUnknown = true};

    SagaFacts facts = FactsOf(definition, child->row.id, input);

    return (Sum){.amount = facts.amount, .currency = facts.currency};
}

static Sum AmountFor(const LockedSaga *child, Jsonb *input)
{
    return AmountUnder(child->definition, child, input);
}

/* A failed child is not amended, so its item is priced as the parent's input has it now. */
static Jsonb *InputOfItem(LockedSaga *parent, int step, int item, List **inputs)
{
    const StepSpec *spec = &parent->definition->specs[step];

    if (*inputs == NIL)
        RenderChildInputs(spec, StepDocument(parent, spec, SagaInput(parent)), inputs);
    return item < list_length(*inputs) ? list_nth(*inputs, item) : NULL;
}

/* The items that failed anywhere below a saga that succeeded all the same. */
static void AddFailedItems(Sum *sum, LockedSaga *saga)
{
    for (int step = 0; step < saga->definition->plan.stepCount; step++) {
        if (saga->definition->plan.steps[step].kind != STEP_SAGA)
            continue;

        int count = 0;
        const ItemsChildren *items = ChildrenByItem(saga, step, &count);
        List *inputs = NIL;
        int listed = count == 0 ? 0 : CountItems(saga, step);

        for (int item = 0; item < Min(count, listed); item++) {
            LockedSaga child = ReadChild(CountedChild(&items[item])->id);

            if (items[item].succeeded != NULL) {
                AddFailedItems(sum, &child);
            } else if (saga->definition->plan.steps[step].hasEach && NamesAmount(child.definition)) {
                Jsonb *input = InputOfItem(saga, step, item, &inputs);

                AddTo(sum, AmountFor(&child, input != NULL ? input : SagaInput(&child)));
            }
        }
    }
}

static Sum AmountDelivered(LockedSaga *child)
{
    Sum own = AmountFor(child, SagaInput(child));
    Sum failed = {.currency = own.currency};

    AddFailedItems(&failed, child);
    own.isUnknown |= failed.isUnknown || pg_sub_s64_overflow(own.amount, failed.amount, &own.amount) ||
                     (failed.amount > 0 && own.amount < 0);
    return own;
}

bool CountedAmountWouldChange(LockedSaga *child, const Definition *definition, Jsonb *input)
{
    if (!HasSucceeded(child))
        return false;

    Sum before = AmountFor(child, SagaInput(child));
    Sum after = AmountUnder(definition, child, input);

    AddTo(&after, (Sum){.currency = before.currency});
    return after.amount != before.amount || after.isUnknown != before.isUnknown;
}

bool AmountsWouldChange(const LockedSaga *parent, int step, const List *inputs)
{
    int count = list_length(inputs);
    const ItemsChildren *items = ChildrenByItem(parent, step, &count);

    for (int item = 0; item < list_length(inputs); item++) {
        if (items[item].succeeded == NULL)
            continue;

        LockedSaga child = ReadChild(items[item].succeeded->id);

        if (CountedAmountWouldChange(&child, child.definition, list_nth(inputs, item)))
            return true;
    }
    return false;
}

static JsonObject EntryFor(const ChildLink *link)
{
    JsonObject entry = {0};

    JsonPutText(&entry, "saga_id", link->id);
    JsonPutInteger(&entry, "index", link->item);
    return entry;
}

/* Past the limit no entry has results: failing the step would be no use, since the children have succeeded.
 */
static Jsonb *ListSuccesses(const List *links, const List *results)
{
    List *entries = NIL;

    for (int i = 0; i < list_length(links); i++) {
        JsonObject entry = EntryFor(list_nth(links, i));

        if (results != NIL)
            JsonPutJsonb(&entry, "results", list_nth(results, i));
        entries = lappend(entries, JsonFinish(&entry));
    }
    return JsonArrayOf(entries);
}

void CollectChildren(Batch *batch, LockedSaga *parent, Action action)
{
    Event answer = {.answer = ANSWER_DONE};
    const ItemsChildren *items = ChildrenByItem(parent, action.step, &answer.itemCount);
    int listed = CountItems(parent, action.step);
    List *succeeded = NIL;
    List *results = NIL;
    List *failed = NIL;
    Size size = 0;
    Sum sum = {0};
    Decision decision;

    answer.itemCount = Min(answer.itemCount, listed);
    for (int item = 0; item < answer.itemCount; item++) {
        const ChildLink *link = CountedChild(&items[item]);
        LockedSaga child = ReadChild(link->id);

        if (items[item].succeeded == NULL) {
            JsonObject entry = EntryFor(link);

            JsonPutText(&entry, "reason", child.row.reason);
            failed = lappend(failed, JsonFinish(&entry));
            continue;
        }
        succeeded = lappend(succeeded, unconstify(ChildLink *, link));
        AddTo(&sum, AmountDelivered(&child));
        if (size <= MAX_BYTES_OF_RESULTS) {
            results = lappend(results, ResultsOf(&child));
            size += VARSIZE(llast(results));
        }
    }

    JsonObject result = {0};

    JsonPutJsonb(&result, "succeeded", ListSuccesses(succeeded, size > MAX_BYTES_OF_RESULTS ? NIL : results));
    JsonPutJsonb(&result, "failed", JsonArrayOf(failed));
    if (!sum.isUnknown)
        JsonPutInteger(&result, "amount", sum.amount);
    answer.count = list_length(failed);
    TellWith(batch, parent, action, answer, JsonFinish(&result), &decision);
}
