/* Rows of an attached table that come to have a key. */
#pragma once

#include "attach/attachment.h"

extern void InsertsBegin(const Attachment *attachment);
extern void InsertsEnd(Oid table, const char *definition);
extern void RowInserted(Attachment *attachment, Relation table, TupleTableSlot *row, HeapTuple tuple);
extern void RowLeftPartition(const Attachment *attachment, HeapTuple tuple);
