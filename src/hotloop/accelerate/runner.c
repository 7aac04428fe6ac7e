/* Runs the steps of a graph: hotloop's kernels, and PyTorch's operators through its stable C interface.

   program.py writes the steps as a list of 64-bit words. A slot stands for one piece of memory. A layout is
   a type, a number of dimensions, the sizes and the strides. */

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef void *Tensor;
typedef int32_t Error;

typedef struct {
    Error (*data)(Tensor, void **);
    Error (*dtype)(Tensor, int32_t *);
    Error (*device)(Tensor, int32_t *);
    Error (*dim)(Tensor, int64_t *);
    Error (*sizes)(Tensor, int64_t **);
    Error (*strides)(Tensor, int64_t **);
    Error (*empty)(int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, Tensor *);
    Error (*from_blob)(void *, int64_t, const int64_t *, const int64_t *, int64_t, int32_t, int32_t, int32_t, Tensor *);
    Error (*view)(Tensor, int64_t, const int64_t *, const int64_t *, int64_t, Tensor *);
    Error (*share)(Tensor, Tensor *);
    Error (*copy)(Tensor, Tensor, int32_t);
    Error (*release)(Tensor);
    Error (*new_list)(size_t, void **);
    Error (*append)(void *, uint64_t);
    Error (*new_value)(uint64_t **);
    Error (*new_string)(const char *, size_t, void **);
    Error (*call)(const char *, const char *, uint64_t *);
} Torch;

enum { END, GIVEN, APART, PLACE, KERNEL, TENSOR, WHOLE, VALUE, STRING, LIST, OPTIONAL, CALL, KEEP, DROP, FREE };
enum { DONE, UNFIT, FAILED };
enum { CPU = 0 };

#define SIZES(layout) ((layout) + 2)
#define STRIDES(layout) ((layout) + 2 + (layout)[1])
#define PAST(layout) ((layout) + 2 + 2 * (layout)[1])
#define TRY(call) do { if (call) { status = FAILED; goto end; } } while (0)

static bool fits(const Torch *torch, Tensor tensor, const int64_t *layout, char **data) {
    int32_t dtype, device;
    int64_t dim, *sizes, *strides;
    if (torch->dtype(tensor, &dtype) || torch->device(tensor, &device) || torch->dim(tensor, &dim)) return false;
    if (dtype != layout[0] || device != CPU || dim != layout[1]) return false;
    if (torch->sizes(tensor, &sizes) || torch->strides(tensor, &strides)) return false;
    bool is_empty = false, is_alike = true;
    for (int64_t axis = 0; axis < dim; ++axis) {
        if (sizes[axis] != SIZES(layout)[axis]) return false;
        is_empty |= sizes[axis] == 0;
        is_alike &= sizes[axis] == 1 || strides[axis] == STRIDES(layout)[axis];
    }
    /* PyTorch has tensors of zeros without memory. */
    return !torch->data(tensor, (void **)data) && (is_empty || (is_alike && *data));
}

/* `given` holds the TensorImpl of each input and output. A pointer to one serves as a borrowed handle, since
   an at::Tensor is nothing but such a pointer. UNFIT comes before anything is written. */
int hotloop_run(const Torch *torch, const int64_t *word, void **given, char *arena, int64_t arena_bytes) {
    int64_t slots = *word++, depth = *word++;
    Tensor tensors[slots], owned[slots];
    char *data[slots];
    uint64_t stack[depth], *top = stack;
    int status = DONE;
    memset(tensors, 0, sizeof tensors);
    memset(owned, 0, sizeof owned);

    for (;;) switch (*word++) {
    case END:
        goto end;
    case GIVEN: /* slot, layout */
        tensors[word[0]] = &given[word[0]];
        if (!fits(torch, tensors[word[0]], word + 1, &data[word[0]])) return UNFIT;
        word = PAST(word + 1);
        break;
    case APART: { /* twice: slot, offset and length in bytes */
        char *a = data[word[0]] + word[1], *b = data[word[3]] + word[4];
        if (a < b + word[5] && b < a + word[2]) return UNFIT;
        word += 6;
        break;
    }
    case PLACE: /* slot, offset in the arena */
        data[word[0]] = arena + word[1];
        word += 2;
        break;
    case KERNEL: { /* address, count, and for each argument a slot and an offset, or -1 and a size */
        const char *(*kernel)(void **) = (const char *(*)(void **))word[0];
        int64_t count = word[1];
        void *arguments[count];
        word += 2;
        for (int64_t n = 0; n < count; ++n, word += 2)
            arguments[n] = word[0] < 0 ? (void *)&word[1] : data[word[0]] + word[1];
        TRY(kernel(arguments));
        break;
    }
    case TENSOR: { /* slot, offset in elements, layout */
        const int64_t *layout = word + 2;
        Tensor made, of = tensors[word[0]];
        TRY(of ? torch->view(of, layout[1], SIZES(layout), STRIDES(layout), word[1], &made)
               : torch->from_blob(data[word[0]], layout[1], SIZES(layout), STRIDES(layout), word[1], layout[0],
                                  CPU, -1, &made));
        *top++ = (uint64_t)made;
        word = PAST(layout);
        break;
    }
    case WHOLE: { /* slot */
        Tensor made;
        TRY(torch->share(owned[*word] ? owned[*word] : &given[*word], &made));
        *top++ = (uint64_t)made;
        word += 1;
        break;
    }
    case VALUE: /* its bits */
        *top++ = *word++;
        break;
    case STRING: { /* address */
        void *made;
        TRY(torch->new_string((const char *)*word, strlen((const char *)*word), &made));
        *top++ = (uint64_t)made;
        word += 1;
        break;
    }
    case LIST: { /* count */
        void *made;
        TRY(torch->new_list(*word, &made));
        top -= *word;
        for (int64_t n = 0; n < *word; ++n) TRY(torch->append(made, top[n]));
        *top++ = (uint64_t)made;
        word += 1;
        break;
    }
    case OPTIONAL: {
        uint64_t *made;
        TRY(torch->new_value(&made));
        *made = top[-1];
        top[-1] = (uint64_t)made;
        break;
    }
    case CALL: /* the addresses of a name and an overload, the number of results */
        TRY(torch->call((const char *)word[0], (const char *)word[1], stack));
        top = stack + word[2];
        word += 3;
        break;
    case KEEP: { /* slot, layout. A result with other strides than were traced, or in the arena, is copied. */
        const int64_t *layout = word + 1;
        Tensor made = (Tensor)*--top;
        char **own = &data[word[0]];
        owned[word[0]] = tensors[word[0]] = made;
        if (!fits(torch, made, layout, own) || (*own >= arena && *own < arena + arena_bytes)) {
            Tensor copy;
            TRY(torch->empty(layout[1], SIZES(layout), STRIDES(layout), layout[0], CPU, -1, &copy));
            owned[word[0]] = tensors[word[0]] = copy;
            Error error = torch->copy(copy, made, 0);
            torch->release(made);
            TRY(error || torch->data(copy, (void **)own));
        }
        word = PAST(layout);
        break;
    }
    case DROP:
        torch->release((Tensor)*--top);
        break;
    case FREE: /* slot */
        torch->release(owned[*word]);
        owned[*word++] = 0;
        break;
    }
end:
    for (int64_t slot = 0; slot < slots; ++slot)
        if (owned[slot]) torch->release(owned[slot]);
    return status;
}
