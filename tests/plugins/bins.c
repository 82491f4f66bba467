/* Factories that show the conditions that they get from histograms. */
#include <vesper.h>

VSP_TABLE(bin, (double, x_low), (double, y_high), (double, value), (float, error));
VSP_TABLE(shaped_bin, (double, x_low), (double, y_high), (double, value), (float, error), (uint32_t, shape, 2));
VSP_TABLE(gain, (float, gain));

VSP_HOST_FACTORY(copy_bins, CONDITION(bin, bins), EMIT(shaped_bin, copied_bins))
{
    for (uint32_t i = 0; i < bins.rows; i++) {
        VSP_EMIT(row, copied_bins);
        copied_bins.x_low[row] = bins.x_low[i];
        copied_bins.y_high[row] = bins.y_high[i];
        copied_bins.value[row] = bins.value[i];
        copied_bins.error[row] = bins.error[i];
        for (uint32_t axis = 0; axis < 2; axis++)
            copied_bins.shape[row][axis] = vsp_shape(bins, axis);
    }
}

VSP_HOST_FACTORY(copy_gains, CONDITION(gain, gains), EMIT(gain, copied_gains))
{
    for (uint32_t i = 0; i < gains.rows; i++) {
        VSP_EMIT(row, copied_gains);
        copied_gains.gain[row] = gains.gain[i];
    }
}
