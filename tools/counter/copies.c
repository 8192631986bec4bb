#include "copies.h"

#include "block.h"

#include <inttypes.h>
#include <string.h>

#define OVER_A_PAGE 4097

static struct kind_of_copy {
    int64_t count, bytes;
} kinds[OVER_A_PAGE + 1][2][2];
static bool any;

void copies_add(uint64_t source, uint64_t destination, uint64_t size, int count)
{
    bool with_user = !in_kernel(source) || !in_kernel(destination);
    bool aligned = (source | destination) % 8 == 0;
    struct kind_of_copy *kind = &kinds[size < OVER_A_PAGE ? size : OVER_A_PAGE][with_user][aligned];
    kind->count += count;
    kind->bytes += count * (int64_t)size;
    any = true;
}

void copies_print(FILE *out)
{
    for (int size = 0; any && size <= OVER_A_PAGE; size++)
        for (int with_user = 0; with_user < 2; with_user++)
            for (int aligned = 0; aligned < 2; aligned++) {
                struct kind_of_copy kind = kinds[size][with_user][aligned];
                if (kind.count > 0)
                    fprintf(out, "copies %d %d %d %" PRId64 " %" PRId64 "\n", size, with_user,
                            aligned, kind.count, kind.bytes);
            }
}

void copies_clear(void)
{
    if (any)
        memset(kinds, 0, sizeof(kinds));
    any = false;
}
