# VSP_STARPU_FEATURE(name, NAME): sets have_name to whether StarPU was built with it.
AC_DEFUN([VSP_STARPU_FEATURE], [
have_$1=no
AC_CHECK_DECL([STARPU_USE_$2], [have_$1=yes], [], [#include <starpu_config.h>])
])

# VSP_BACKEND(name, NAME, Label): the same for a back end, which --without-name leaves out.
AC_DEFUN([VSP_BACKEND], [
AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [leave $3 out, even if StarPU has it])], [], [with_$1=auto])
VSP_STARPU_FEATURE([$1], [$2])
AS_IF([test "$with_$1" = no], [have_$1=no])
AS_IF([test "$with_$1$have_$1" = yesno], [AC_MSG_ERROR([this StarPU was built without $3])])
AS_IF([test "$have_$1" = yes], [AC_DEFINE([HAVE_$2], [1], [Whether the $3 back end is built.])])
AM_CONDITIONAL([HAVE_$2], [test "$have_$1" = yes])
])
