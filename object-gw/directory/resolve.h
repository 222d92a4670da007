/* resolve.h - following symbolic links without telling what lies out of bounds.
 *
 * The daemon can see more than its users. With realpath, a user who may make links could learn
 * which private names exist from whether a link "leads outside" or "leads to nothing". */
#pragma once

/* Real paths. What is in bounds is below both; confine may be NULL. */
struct stg_dir_bounds {
    char *root;
    char *confine;
};

/* As realpath on an absolute path, but -EXDEV for one that ends out of bounds or fails there,
 * whatever is there. Other failures are a negative errno. The caller frees *real. */
int stg_dir_resolve(const struct stg_dir_bounds *bounds, const char *path, char **real);
