/* Tells from the shape of a model's input how it wants its images. */
#include "tune/image_plan.h"

#include <math.h>

static bool is_channels(int64_t size) { return size == 1 || size == RGB; }

static image_size size_at(const int64_t *axes) {
    return (image_size){axes[0] > 0 ? axes[0] : 0, axes[1] > 0 ? axes[1] : 0};
}

/* Exporters leave the channels open only where they come first. */
static bool read_four_axes(const int64_t *axes, image_input *in) {
    bool last = !is_channels(axes[1]) && is_channels(axes[3]);
    in->layout = last ? CHANNELS_LAST : CHANNELS_FIRST;
    in->channels = last ? axes[3] : axes[1] < 0 ? RGB : axes[1];
    in->size = size_at(last ? axes + 1 : axes + 2);
    return is_channels(in->channels);
}

/* An axis of 3 would be the channels of an image with no batch. */
static bool read_three_axes(const int64_t *axes, image_input *in) {
    in->layout = NO_CHANNELS;
    in->channels = 1;
    in->size = size_at(axes + 1);
    return axes[0] != RGB && axes[2] != RGB;
}

static bool read_flat(int64_t length, image_size wanted, image_input *in) {
    in->layout = FLAT;
    for (int64_t channels = 1; length > 0 && channels <= RGB; channels += RGB - 1) {
        int64_t pixels = length / channels, side = llround(sqrt((double)pixels));
        in->channels = channels;
        in->size = wanted.height ? wanted : (image_size){side, side};
        if (length <= MOST_PIXELS && in->size.height * in->size.width * channels == length)
            return true;
    }
    return false;
}

static const ct_onnx_port *only_input(const task *t) {
    const ct_onnx_port *ports[2];
    int count = required_inputs(t, ports, 2);
    if (count == 1) return ports[0];
    if (count)
        fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT,
                     "it needs both \"%s\" and \"%s\", and images fill only one input",
                     ports[0]->name, ports[1]->name);
    else
        fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT, "it has no input for images");
    return NULL;
}

bool find_image_input(const task *t, image_size wanted, image_input *out) {
    const ct_onnx_port *port = only_input(t);
    if (!port) return false;
    *out = (image_input){port, CHANNELS_FIRST, RGB,
                         .bytes = port->dtype != CT_NO_DTYPE && !ct_dtype_is_float(port->dtype)};
    const int64_t *axes = port->shape.values;
    int64_t rank = port->shape.count;
    if (rank <= 0 || (rank == 4 && read_four_axes(axes, out)) ||
        (rank == 3 && read_three_axes(axes, out)) || (rank == 2 && read_flat(axes[1], wanted, out)))
        return true;
    return fail_on_file(t->ct, t->model_path, CT_ERROR_ARGUMENT,
                        "its input \"%s\", %s, is no batch of images with 1 or 3 channels%s",
                        port->name, port->type,
                        rank == 2 && axes[1] > 0 ? "; give a size that fills it with --image-size"
                                                 : "");
}
