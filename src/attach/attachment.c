/* Writes an attachment as triggers, and reads it back from them. */
#include "attach/attachment.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "pg/catalog.h"
#include "pg/engine.h"

/* The record's arguments. They are in users' dumps, so their order is permanent. */
enum {
    ARGUMENT_DEFINITION,
    ARGUMENT_ID_PREFIX,
    ARGUMENT_ON_INSERT,
    ARGUMENT_ON_WRITE,
    ARGUMENT_SEARCH_PATH,
    ARGUMENT_STATES,
    FIXED_ARGUMENTS
};

static List *AddString(List *strings, const char *string)
{
    return lappend(strings, makeString(pstrdup(string)));
}

static char *ChooseTriggerName(Relation table, const char *definition, const char *label)
{
    char *name = makeObjectName("saga", definition, label);

    for (int n = 2; OidIsValid(get_trigger_oid(RelationGetRelid(table), name, true)); n++)
        name = makeObjectName("saga", definition, psprintf("%s%d", label, n));
    return name;
}

static void AddTrigger(Relation table, const char *label, CreateTrigStmt trigger)
{
    Oid function = FindOwnFunction(trigger.row ? ROW_TRIGGER_FUNCTION : STATEMENT_TRIGGER_FUNCTION);
    Oid user;
    int securityContext;

    trigger.type = T_CreateTrigStmt;
    trigger.trigname = ChooseTriggerName(table, strVal(linitial(trigger.args)), label);

    /* The caller owns the table, but has no right to our function. This runs no code of anyone's. */
    GetUserIdAndSecContext(&user, &securityContext);
    SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, securityContext | SECURITY_LOCAL_USERID_CHANGE);
    CreateTrigger(&trigger, NULL, RelationGetRelid(table), InvalidOid, InvalidOid, InvalidOid, function,
                  InvalidOid, NULL, false, false);
    SetUserIdAndSecContext(user, securityContext);
    CommandCounterIncrement();
}

void AttachmentCreate(Relation table, const Attachment *attachment)
{
    List *definition = AddString(NIL, attachment->definition);
    List *record = list_copy(definition);

    record = AddString(record, attachment->idPrefix);
    record = AddString(record, attachment->startsOnInsert ? "start" : "no_start");
    record = AddString(record, attachment->ignoresWrites ? "ignore" : "refuse");
    record = AddString(record, attachment->searchPath);
    record = AddString(record, attachment->mapsStates ? "mapped" : "verbatim");
    foreach_ptr (const char, state, attachment->states)
        record = AddString(record, state);

    List *columns = AddString(NIL, get_attname(attachment->relation, attachment->idColumn, false));
    if (attachment->stateColumn != InvalidAttrNumber)
        columns = AddString(columns, get_attname(attachment->relation, attachment->stateColumn, false));

    AddTrigger(table, "attachment",
               (CreateTrigStmt){.row = true,
                                .timing = TRIGGER_TYPE_BEFORE,
                                .events = TRIGGER_TYPE_UPDATE,
                                .columns = columns,
                                .args = record});
    AddTrigger(table, "row",
               (CreateTrigStmt){.row = true,
                                .timing = TRIGGER_TYPE_AFTER,
                                .events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE,
                                .args = definition});
    AddTrigger(table, "before",
               (CreateTrigStmt){.timing = TRIGGER_TYPE_BEFORE,
                                .events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_TRUNCATE,
                                .args = definition});
    AddTrigger(
        table, "after",
        (CreateTrigStmt){.timing = TRIGGER_TYPE_AFTER, .events = TRIGGER_TYPE_INSERT, .args = definition});
}

/* Pointers into the relation cache: good only until the next lock or catalog read. */
static List *OurTriggers(Relation table)
{
    Oid rowFunction = FindOwnFunction(ROW_TRIGGER_FUNCTION);
    Oid statementFunction = FindOwnFunction(STATEMENT_TRIGGER_FUNCTION);
    List *triggers = NIL;

    for (int i = 0; table->trigdesc && i < table->trigdesc->numtriggers; i++) {
        Trigger *trigger = &table->trigdesc->triggers[i];

        if ((trigger->tgfoid == rowFunction || trigger->tgfoid == statementFunction) && trigger->tgnargs > 0)
            triggers = lappend(triggers, trigger);
    }
    return triggers;
}

static bool IsFor(const Trigger *trigger, const char *definition)
{
    return strcmp(trigger->tgargs[ARGUMENT_DEFINITION], definition) == 0;
}

bool AttachmentDrop(Relation table, const char *definition)
{
    ObjectAddresses *doomed = new_object_addresses();
    bool found = false;

    foreach_ptr (const Trigger, trigger, OurTriggers(table)) {
        if (IsFor(trigger, definition)) {
            add_exact_object_address(&(ObjectAddress){TriggerRelationId, trigger->tgoid, 0}, doomed);
            found = true;
        }
    }
    performMultipleDeletions(doomed, DROP_RESTRICT, 0);
    CommandCounterIncrement();
    return found;
}

const Trigger *AttachmentTrigger(Relation table, const char *definition, int16 level, int16 timing)
{
    foreach_ptr (const Trigger, trigger, OurTriggers(table)) {
        if ((trigger->tgtype & (TRIGGER_TYPE_LEVEL_MASK | TRIGGER_TYPE_TIMING_MASK)) == (level | timing) &&
            IsFor(trigger, definition))
            return trigger;
    }
    return NULL;
}

/* A partition may have triggers of its own. */
static bool MayDivertWrites(Relation table)
{
    Oid rowFunction = FindOwnFunction(ROW_TRIGGER_FUNCTION);

    for (int i = 0; table->trigdesc && i < table->trigdesc->numtriggers; i++) {
        const Trigger *trigger = &table->trigdesc->triggers[i];

        if (trigger->tgfoid != rowFunction &&
            TRIGGER_TYPE_MATCHES(trigger->tgtype, TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_UPDATE))
            return true;
    }
    return table->rd_rules != NULL || table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
}

Attachment *AttachmentRead(Relation table, const char *definition)
{
    const Trigger *record = AttachmentTrigger(table, definition, TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE);

    if (!record || record->tgnargs < FIXED_ARGUMENTS || record->tgnattr < 1)
        return NULL;

    Attachment *attachment = palloc(sizeof(Attachment));
    *attachment = (Attachment){.definition = pstrdup(definition),
                               .idPrefix = pstrdup(record->tgargs[ARGUMENT_ID_PREFIX]),
                               .searchPath = pstrdup(record->tgargs[ARGUMENT_SEARCH_PATH]),
                               .startsOnInsert = strcmp(record->tgargs[ARGUMENT_ON_INSERT], "start") == 0,
                               .ignoresWrites = strcmp(record->tgargs[ARGUMENT_ON_WRITE], "ignore") == 0,
                               .mapsStates = strcmp(record->tgargs[ARGUMENT_STATES], "mapped") == 0,
                               .relation = RelationGetRelid(table),
                               .owner = table->rd_rel->relowner,
                               .isPartitioned = table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE,
                               .isInherited = record->tgisclone,
                               .idColumn = record->tgattr[0],
                               .stateColumn = record->tgnattr > 1 ? record->tgattr[1] : InvalidAttrNumber};
    for (int i = FIXED_ARGUMENTS; i < record->tgnargs; i++)
        attachment->states = lappend(attachment->states, pstrdup(record->tgargs[i]));
    attachment->mayDivertWrites = MayDivertWrites(table);
    attachment->mayDeferChecks = attachment->isPartitioned;
    for (int i = 0; i < table->trigdesc->numtriggers; i++)
        attachment->mayDeferChecks |= table->trigdesc->triggers[i].tginitdeferred;
    attachment->idType =
        getBaseType(TupleDescAttr(RelationGetDescr(table), attachment->idColumn - 1)->atttypid);
    return attachment;
}

List *AttachmentReadAll(Relation table)
{
    List *definitions = NIL;
    List *attachments = NIL;

    foreach_ptr (const Trigger, trigger, OurTriggers(table)) {
        if (trigger->tgnattr > 0)
            definitions = lappend(definitions, pstrdup(trigger->tgargs[ARGUMENT_DEFINITION]));
    }
    list_sort(definitions, CompareStrings);
    foreach_ptr (const char, definition, definitions) {
        Attachment *attachment = AttachmentRead(table, definition);

        if (attachment)
            attachments = lappend(attachments, attachment);
    }
    return attachments;
}

Attachment *AttachmentOfWholeTable(Attachment *attachment)
{
    while (attachment->isInherited) {
        Relation parent = table_open(get_partition_parent(attachment->relation, true), AccessShareLock);

        attachment = AttachmentRead(parent, attachment->definition);
        if (!attachment)
            elog(ERROR, "table \"%s\" lacks the trigger of its partition", RelationGetRelationName(parent));
        table_close(parent, NoLock);
    }
    return attachment;
}

const char *AttachmentValue(const Attachment *attachment, const char *state)
{
    if (attachment->stateColumn == InvalidAttrNumber)
        return NULL;
    if (!attachment->mapsStates)
        return state;
    for (int i = 0; i + 1 < list_length(attachment->states); i += 2)
        if (strcmp(list_nth(attachment->states, i), state) == 0)
            return list_nth(attachment->states, i + 1);
    return NULL;
}

void TendPartitions(void)
{
    static KeptQuery tend = {.sql = "SELECT saga.tend_partitions()"};
    Engine engine = EngineEnter();

    QueryRun(&tend, NULL, 0);
    EngineLeave(&engine);
}
