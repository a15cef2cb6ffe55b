/* Evaluates ncnn's shape expressions: lists such as "-1,*(0h,2),+(1c,2)", where 1c is the number
 * of channels of input 1. */
#include "import/ncnn/layers.h"

#include "base/text.h"
#include "ops/elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS "(), "
#define LONGEST_WORD 63

/* ncnn computes in int where both operands are, and else in float. */
typedef struct {
    double size;
    bool is_float;
} term;

typedef enum { AS_OPERANDS, AS_INTEGER, AS_FLOAT } result_type;

static double negate(double a) { return -a; }
static double sign(double a) { return (a > 0) - (a < 0); }
static double square(double a) { return a * a; }
static double reciprocal(double a) { return 1 / a; }
static double reciprocal_root(double a) { return 1 / sqrt(a); }

static const struct {
    const char *name;
    double (*apply)(double);
    result_type type;
} unary_terms[] = {
    {"abs", fabs, AS_OPERANDS},   {"neg", negate, AS_OPERANDS},
    {"sign", sign, AS_OPERANDS},  {"square", square, AS_OPERANDS},
    {"trunc", trunc, AS_INTEGER}, {"ceil", ceil, AS_INTEGER},
    {"floor", floor, AS_INTEGER}, {"round", round, AS_INTEGER},
    {"sqrt", sqrt, AS_FLOAT},     {"rsqrt", reciprocal_root, AS_FLOAT},
    {"exp", exp, AS_FLOAT},       {"reciprocal", reciprocal, AS_FLOAT},
    {"log", log, AS_FLOAT},       {"log10", log10, AS_FLOAT},
    {"sin", sin, AS_FLOAT},       {"asin", asin, AS_FLOAT},
    {"cos", cos, AS_FLOAT},       {"acos", acos, AS_FLOAT},
    {"tan", tan, AS_FLOAT},       {"atan", atan, AS_FLOAT},
    {"sinh", sinh, AS_FLOAT},     {"asinh", asinh, AS_FLOAT},
    {"cosh", cosh, AS_FLOAT},     {"acosh", acosh, AS_FLOAT},
    {"tanh", tanh, AS_FLOAT},     {"atanh", atanh, AS_FLOAT},
    {"erf", erf, AS_FLOAT},
};

static int64_t to_integer(double a) {
    int32_t integer;
    write_real(LANNER_INT32, &integer, 0, a);
    return integer;
}

static term make_term(double size, result_type type, bool from_float) {
    const bool is_float = type == AS_FLOAT || (type == AS_OPERANDS && from_float);
    return (term){is_float ? (float)size : size, is_float};
}

static bool apply_binary(const char *name, term left, term right, term *result) {
    const double a = left.size, b = right.size;
    const bool from_float = left.is_float || right.is_float;
    const int64_t i = to_integer(a), j = to_integer(b);
    const struct {
        const char *name;
        double size;
        result_type type;
    } results[] = {
        {"+", a + b, AS_OPERANDS},
        {"-", a - b, AS_OPERANDS},
        {"*", a * b, AS_OPERANDS},
        {"//", from_float ? floorf((float)(a / b)) : trunc(a / b), AS_OPERANDS},
        {"max", fmax(a, b), AS_OPERANDS},
        {"min", fmin(a, b), AS_OPERANDS},
        {"/", a / b, AS_FLOAT},
        {"pow", pow(a, b), AS_FLOAT},
        {"fmod", fmod(a, b), AS_FLOAT},
        {"remainder", fmod(a, b) + (a * b < 0 ? b : 0), AS_FLOAT},
        {"atan2", atan2(a, b), AS_FLOAT},
        {"logaddexp", log(exp(a) + exp(b)), AS_FLOAT},
        {"and", (double)(i & j), AS_INTEGER},
        {"or", (double)(i | j), AS_INTEGER},
        {"xor", (double)(i ^ j), AS_INTEGER},
        {"lshift", ldexp(a, (int)(j & 31)), AS_INTEGER},
        {"rshift", (double)(i >> (j & 31)), AS_INTEGER},
    };
    for (size_t k = 0; k < COUNT_OF(results); k++) {
        if (strcmp(name, results[k].name) != 0) continue;
        *result = make_term(results[k].size, results[k].type, from_float);
        return true;
    }
    return false;
}

static bool read_operand(const layer_call *call, const char *word, term *result) {
    const size_t input = (size_t)(word[0] - '0');
    if (strlen(word) == 2 && input < MIN(call->input_count, 10) && strchr("whdcn", word[1])) {
        const int64_t size = word[1] == 'n' ? 1 : blob_size(call->inputs[input], word[1]);
        *result = (term){(double)size, false};
        return true;
    }
    float real;
    if (!parse_float(word, &real)) return false;
    const double integer = (double)strtoll(word, NULL, 10);
    *result = (float)integer == real ? (term){integer, false} : (term){real, true};
    return true;
}

/* Each name has a fixed number of operands, so brackets and commas only separate words. */
static bool read_term(const layer_call *call, const char **text, int depth, term *result) {
    *text += strspn(*text, SEPARATORS);
    const size_t length = strcspn(*text, SEPARATORS);
    if (!length || length > LONGEST_WORD || depth > MAX_NESTING) return false;
    char word[LONGEST_WORD + 1] = {0};
    memcpy(word, *text, length);
    *text += length;
    if (read_operand(call, word, result)) return true;

    term left, right;
    if (!read_term(call, text, depth + 1, &left)) return false;
    for (size_t i = 0; i < COUNT_OF(unary_terms); i++) {
        if (strcmp(word, unary_terms[i].name) != 0) continue;
        *result = make_term(unary_terms[i].apply(left.size), unary_terms[i].type, left.is_float);
        return true;
    }
    return read_term(call, text, depth + 1, &right) && apply_binary(word, left, right, result);
}

size_t evaluate_expressions(const layer_call *call, const char *text, int64_t results[MAX_SIZES]) {
    size_t count = 0;
    for (const char *at = text; at[strspn(at, SEPARATORS)];) {
        term result;
        if (count == MAX_SIZES || !read_term(call, &at, 0, &result) || !isfinite(result.size)) {
            build_fail(call->build, LANNER_INVALID_MODEL,
                       "expected up to %d sizes from the expression \"%.255s\"", MAX_SIZES, text);
            return 0;
        }
        results[count++] = to_integer(result.size);
    }
    return count;
}
