#include "core/profile/step_totals.h"

#include <string.h>

static void row_add(struct step_row *row, const struct step_row *other) {
    if (other->number < row->number) {
        row->number = other->number;
        row->start_ns = other->start_ns;
    }
    if (other->longest_ns > row->longest_ns) {
        row->longest_ns = other->longest_ns;
        row->longest_process = other->longest_process;
    }

    row->count += other->count;
    costs_add(row->costs_ns, other->costs_ns);
}

/* Steps with the same bucket share a row. */
static uint64_t bucket_of(const struct step_table *table, const struct step_row *row) {
    return row->number >> table->shift;
}

void step_table_widen(struct step_table *table, uint32_t shift) {
    if (shift <= table->shift)
        return;
    table->shift = shift;

    struct step_row *rows = table->rows.items;
    size_t kept = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        if (kept && bucket_of(table, &rows[kept - 1]) == bucket_of(table, &rows[i]))
            row_add(&rows[kept - 1], &rows[i]);
        else
            rows[kept++] = rows[i];
    }
    table->rows.count = kept;
}

/* The first row that is not before the bucket. */
static size_t place_for(const struct step_table *table, uint64_t bucket) {
    size_t low = 0;
    size_t high = table->rows.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (bucket_of(table, &table->rows.items[middle]) < bucket)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool step_table_add(struct step_table *table, const struct step_row *row) {
    if (!vector_reserve(&table->rows, table->rows.count + 1))
        return false;

    size_t place = place_for(table, bucket_of(table, row));
    struct step_row *found = &table->rows.items[place];
    if (place < table->rows.count && bucket_of(table, found) == bucket_of(table, row)) {
        row_add(found, row);
        return true;
    }

    memmove(found + 1, found, (table->rows.count - place) * sizeof *found);
    *found = *row;
    table->rows.count++;

    while (table->rows.count > STEP_TABLE_ROWS)
        step_table_widen(table, table->shift + 1);
    return true;
}

void device_use_add_gap(struct device_use *use, const struct idle_gap *gap) {
    if (gap->duration_ns <= device_use_least_gap_ns(use))
        return;

    size_t place = IDLE_GAPS_KEPT - 1;
    for (; place && use->gaps[place - 1].duration_ns < gap->duration_ns; place--)
        use->gaps[place] = use->gaps[place - 1];
    use->gaps[place] = *gap;
}

void device_use_add(struct device_use *use, const struct device_use *other) {
    for (int sum = 0; sum < USE_COUNT; sum++)
        use->sums[sum] += other->sums[sum];
    for (size_t i = 0; i < IDLE_GAPS_KEPT && other->gaps[i].duration_ns; i++)
        device_use_add_gap(use, &other->gaps[i]);
}

void costs_forget_computing(uint64_t *costs_ns) {
    costs_ns[COST_COMPUTING] = 0;
    costs_ns[COST_OVERLAP] = 0;
}

void step_totals_forget_computing(struct step_totals *totals, struct step_table *table) {
    costs_forget_computing(totals->costs_ns);
    costs_forget_computing(totals->unslowed_costs_ns);
    VECTOR_FOR_EACH (row, &table->rows)
        costs_forget_computing(row->costs_ns);
}
