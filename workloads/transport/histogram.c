#include "histogram.h"

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t rank = (histogram->total * percent + 99) / 100, bucket = 0;
    for (uint64_t seen = histogram->counts[0]; seen < rank;)
        seen += histogram->counts[++bucket];
    uint64_t octave = bucket >> HISTOGRAM_BITS, shift = octave ? octave - 1 : 0;
    return ((bucket - (shift << HISTOGRAM_BITS)) << shift) + ((uint64_t)1 << shift) / 2;
}
