/* Keeps the row of an unfinished saga from going away. */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "attach/attachment.h"
#include "definition/definition.h"
#include "pg/engine.h"
#include "storage/sagas.h"

static void RefuseRemoval(const char *action, const Attachment *attachment, const char *sagaId)
{
    ereport(ERROR, errcode(ERRCODE_SAGA_WRITE_REFUSED),
            errmsg("cannot %s table \"%s\" while saga \"%s\" is unfinished", action,
                   get_rel_name(attachment->relation), sagaId),
            errhint("Let the saga finish, or cancel it with saga_cancel()."));
}

void CheckNoSagaNeeds(const Attachment *attachment, const char *action)
{
    int count;

    Engine engine = EngineEnter();
    SagaState *sagas = StatesOfRecentSagas(attachment->definition, 0, &count);
    const char *sagaId = AnySagaWithRow(attachment, sagas, count);

    if (sagaId)
        RefuseRemoval(action, attachment, sagaId);
    EngineLeave(&engine);
}

/* Runs after the statement's writes, so a row that only moved to another partition is found there. */
void CheckSagaKeepsRow(Attachment *attachment, TupleTableSlot *row, const char *action)
{
    SagaState saga = {.sagaId = SagaIdOfRow(attachment, row), .definition = attachment->definition};

    if (!saga.sagaId)
        return;

    Engine engine = EngineEnter();
    SagaRow found = FindSaga(saga.sagaId, true);

    if (found.definitionId != 0 && !StatusIsFinished(found.status) &&
        strcmp(DefinitionById(found.definitionId)->row.name, saga.definition) == 0) {
        attachment = AttachmentOfWholeTable(attachment);
        if (!AnySagaWithRow(attachment, &saga, 1))
            RefuseRemoval(action, attachment, saga.sagaId);
    }
    EngineLeave(&engine);
}
