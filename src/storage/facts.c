#include "storage/facts.h"

void AddFacts(Rows *pending, const char *sagaId, const SagaFacts *facts)
{
    ADD_ROW(pending, TextValue(sagaId), NullIf(!facts->hasAmount, BigintValue(facts->amount)),
            TextValue(facts->currency), JsonbDatumValue(facts->labels));
}

void WriteFacts(const Rows *pending)
{
    QueryRunRows(KEPT(.sql =
                          "INSERT INTO saga.fact (saga_id, amount, currency, labels) SELECT * FROM %s AS r "
                          "ON CONFLICT (saga_id) DO UPDATE SET amount = excluded.amount, "
                          "currency = excluded.currency, labels = excluded.labels"),
                 pending);
}
