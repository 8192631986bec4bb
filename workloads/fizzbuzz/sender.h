/* The main thread's loop: it deals out each batch that has a place, and sends those that are
 * filled. */
#pragma once

#include "stream.h"

/* Returns at the stream's end, or when the reader has gone. */
void send_stream(struct stream *stream);
