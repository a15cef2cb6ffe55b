/* Groups: many nodes that stand as one until their inputs have shapes. */
#ifndef LANNER_OPS_GROUP_H
#define LANNER_OPS_GROUP_H

#include "graph/builder.h"

/* As emit_copies(), but a long run of nodes becomes a tree of groups. A plan then copies only the
 * groups that it cannot open yet, and not the nodes inside them.
 *
 * `last_reads` gives, by a value's index, the place in `nodes` of its last reader: `count` if it is
 * read afterwards. `copies` must be NULL for the nodes' outputs, and gains those read afterwards.
 */
void emit_in_groups(builder *build, node *const *nodes, size_t count, value **copies,
                    const size_t *last_reads);

#endif
