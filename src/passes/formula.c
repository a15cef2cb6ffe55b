/* Joins chains of float32 elementwise nodes into formulas, which pass over memory once. */
#include "passes/rewrite.h"

/* While a formula is drafted its number of inputs is open, so results count from here. */
#define FIRST_RESULT MAX_FORMULA_INPUTS

typedef struct {
    value *inputs[MAX_FORMULA_INPUTS];
    size_t input_count;
    formula_settings formula;
} formula_draft;

static bool is_arithmetic(const node *self) {
    if (!self || self->outputs[0]->type != LANNER_FLOAT32) return false;
    if (self->op == &binary_operator)
        return ((const binary_settings *)self->settings)->function <= BINARY_PRELU;
    return self->op == &unary_operator || self->op == &formula_operator;
}

/* These return an operand's number, or -1 if the formula is full. */
static int add_operand(formula_draft *draft, value *input) {
    for (size_t i = 0; i < draft->input_count; i++)
        if (draft->inputs[i] == input) return (int)i;
    if (draft->input_count == MAX_FORMULA_INPUTS) return -1;
    draft->inputs[draft->input_count] = input;
    return (int)draft->input_count++;
}

static instruction instruction_of(const node *self, size_t index) {
    if (self->op == &formula_operator)
        return ((const formula_settings *)self->settings)->instructions[index];
    if (self->op == &unary_operator)
        return (instruction){.unary = *(const unary_settings *)self->settings};
    return (instruction){true, 0, 1, ((const binary_settings *)self->settings)->function};
}

/* Adds a node's instructions, and before them those of the producer of `inlined`. */
static int add_node(formula_draft *draft, const node *self, const value *inlined) {
    int numbers[MAX_FORMULA_INPUTS + MAX_FORMULA_LENGTH] = {0};
    const int inner = inlined ? add_node(draft, inlined->producer, NULL) : 0;
    for (size_t i = 0; i < self->input_count; i++) {
        numbers[i] = self->inputs[i] == inlined ? inner : add_operand(draft, self->inputs[i]);
        if (numbers[i] < 0) return -1;
    }
    const size_t length =
        self->op == &formula_operator ? ((const formula_settings *)self->settings)->length : 1;
    formula_settings *formula = &draft->formula;
    if (formula->length + length > MAX_FORMULA_LENGTH) return -1;
    for (size_t i = 0; i < length; i++) {
        instruction step = instruction_of(self, i);
        step.a = (uint8_t)numbers[step.a];
        step.b = step.is_binary ? (uint8_t)numbers[step.b] : step.a;
        numbers[self->input_count + i] = FIRST_RESULT + (int)formula->length;
        formula->instructions[formula->length++] = step;
    }
    return FIRST_RESULT + (int)formula->length - 1;
}

static value *emit_draft(builder *build, formula_draft *draft) {
    const uint8_t unused = (uint8_t)(FIRST_RESULT - draft->input_count);
    for (size_t i = 0; i < draft->formula.length; i++) {
        instruction *step = &draft->formula.instructions[i];
        if (step->a >= FIRST_RESULT) step->a -= unused;
        if (step->b >= FIRST_RESULT) step->b -= unused;
    }
    return emit(build, &formula_operator, &draft->formula, draft->inputs, draft->input_count);
}

/* An input that is broadcast stays apart, or it would be computed many times over. */
static bool can_inline(const node *self, const value *input) {
    size_t reads = 0;
    for (size_t i = 0; i < self->input_count; i++) reads += self->inputs[i] == input;
    return is_arithmetic(input->producer) && input->readers == reads &&
           input->count == self->outputs[0]->count;
}

value *fuse_formula(builder *build, const node *self) {
    if (!is_arithmetic(self)) return NULL;
    for (size_t i = 0; i < self->input_count; i++) {
        const value *input = self->inputs[i];
        if (!can_inline(self, input)) continue;
        formula_draft draft = {0};
        if (add_node(&draft, self, input) < 0) continue;
        build->name = input->producer->name;
        build->kind = input->producer->kind;
        return emit_draft(build, &draft);
    }
    return NULL;
}
