/*
 * Keeps a build from installing itself into the user's environment, which would then lead into a
 * tree in the lab's cache. The build is ended before the call that would do it.
 */
#include "watch.h"

#include <string.h>
#include <sys/stat.h>

static const char *tree, *originals;
static char **program_folders;

void fence_in(char **fence)
{
    if (!(tree = fence[0]))
        return;
    originals = fence[1];
    program_folders = fence + 2;
}

bool has_fence(void)
{
    return tree;
}

/* What follows `folder/` in the path, or NULL. */
static const char *beneath(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return !strncmp(path, folder, size) && path[size] == '/' ? path + size + 1 : NULL;
}

/* As a package manager's temporary environment is. */
static bool in_folder_of_the_build(const char *path)
{
    char folder[PATH_MAX];
    strcpy(folder, path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        if (was_noted("new", folder))
            return true;
    }
    return false;
}

/*
 * Removing a package can begin by renaming the whole folder of packages. The distribution's own
 * under /usr/lib never come from a project's tree.
 */
static bool is_python_package(const char *path)
{
    char folder[PATH_MAX + 1];
    strcat(strcpy(folder, path), "/");
    return (strstr(folder, "/site-packages/") || strstr(folder, "/dist-packages/")) &&
           !strstr(path, "/__pycache__") && strncmp(path, "/usr/lib", strlen("/usr/lib"));
}

bool crosses_fence(const char *path, const char *link_target)
{
    if (!tree || beneath(path, tree))
        return false;
    for (char **folder = program_folders; *folder; folder++) {
        const char *name = beneath(path, *folder);
        if (name && !strchr(name, '/'))
            return true;
    }
    if (in_folder_of_the_build(path) && !strstr(path, "/.local/"))
        return false;
    bool leads_into_tree = beneath(link_target, tree) || !strcmp(link_target, tree);
    return is_python_package(path) || (leads_into_tree && !strstr(path, "/.cache/"));
}

/* An install often clears the way before it reaches the fence. */
void before_replacing(const char *path, const char *renamed_to)
{
    struct stat status;
    if (!tree || beneath(path, tree) || strstr(path, "/.cache/") || was_noted("new", path) ||
        in_folder_of_the_build(path) || lstat(path, &status))
        return;
    if (!S_ISDIR(status.st_mode))
        save_original(path, originals);
    else if (renamed_to[0])
        note("moved", path, renamed_to);
}
