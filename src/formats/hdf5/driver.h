/* An HDF5 file driver that writes through a vsp_output. HDF5 is never told that a write failed, since it can't close a
 * file after that. Ask driver_check() instead. */
#ifndef FORMATS_HDF5_DRIVER_H
#define FORMATS_HDF5_DRIVER_H

#include "formats/hdf5/h5.h"

/* What the driver needs to know of one file. */
typedef struct {
    vsp_output *output; /* NULL for /dev/null */
    /* Ranks have written chunks below this address, so all but the superblock goes after it. 0 for any other file. */
    haddr_t filled_end;
    /* Unless it is 0, the next chunk is said to be allocated here, and isn't written. It is 0 again afterwards. */
    haddr_t adopting;
    haddr_t allocated; /* the end of what has been given out */
} driver_file;

/* Sets it in a file access property list. `file` must outlive the file that is opened with that. */
bool driver_use(hid_t access, driver_file *file);
/* Sets aside room in the open file, for a chunk that is written without HDF5 and adopted later. */
haddr_t driver_allocate(driver_file *file, size_t size);
/* Whether every write so far has succeeded. */
bool driver_check(vsp_output *output, vsp_error **error);

#endif
