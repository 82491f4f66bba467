/* Which of a tree's leaves can be columns, and where their values lie in a basket's entries. */
#ifndef FORMATS_ROOT_BRANCHES_H
#define FORMATS_ROOT_BRANCHES_H

#include "formats/root/data_set.h"

class TBranch;
class TStreamerElement;
class TTree;

namespace root
{

/* So many bytes, and so many more for each item of the entry's list. */
struct Span {
    uint32_t fixed = 0, per_item = 0;
};

/* Text has only `before.fixed`, after which its strings follow each other to the entry's end. */
struct Leaf {
    Field field;
    TBranch *branch = nullptr;
    Span entry, before;
    uint32_t width = 0;         /* of a value in the file */
    bool is_truncated = false;  /* a Float16_t or a Double32_t */
    bool states_length = false; /* in the last four bytes before its values, as a std::vector does */
    TStreamerElement *truncation = nullptr;
    int counter = -1; /* the leaf that has its lengths, if there is one */
};

std::vector<Leaf> leaves_of(TTree &tree);

/* For members that ROOT keeps to subclasses, whose pointers a subclass may hand out. */
#define EXPOSE(name, type, member)                                                                                     \
    struct name : type {                                                                                               \
        static auto of(const type &object)                                                                             \
        {                                                                                                              \
            return object.*&name::member;                                                                              \
        }                                                                                                              \
    }

} // namespace root

#endif
