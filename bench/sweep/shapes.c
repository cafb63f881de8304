#include "sweep.h"

const product_shape product_shapes[] = {
    /* Layers, and their two gradients. */
    {1, 128, 512, 784, false, false},
    {1, 128, 784, 512, false, true},
    {1, 784, 512, 128, true, false},
    {1, 1024, 1024, 256, false, false},
    {1, 1024, 256, 1024, false, true},
    {1, 256, 1024, 1024, true, false},
    {1, 512, 3072, 768, false, false},
    {1, 512, 768, 3072, false, true},
    {1, 768, 3072, 512, true, false},
    {1, 256, 8191, 384, false, true},
    /* Squares, and odd sizes. */
    {1, 64, 64, 64, false, false},
    {1, 256, 256, 256, false, false},
    {1, 1024, 1024, 1024, false, false},
    {1, 37, 41, 43, false, false},
    {1, 127, 129, 131, true, true},
    {1, 333, 777, 555, false, false},
    /* Few rows, few columns, and little depth. */
    {1, 1, 1024, 1024, false, false},
    {1, 1, 1000, 512, false, true},
    {1, 4, 3072, 768, false, false},
    {1, 8, 64, 64, false, false},
    {1, 16, 512, 160, false, false},
    {1, 16, 160, 512, false, true},
    {1, 2048, 1, 512, false, false},
    {1, 4096, 3, 64, false, false},
    {1, 128, 10, 512, false, false},
    {1, 2048, 32, 32, false, false},
    {1, 32, 32, 2048, true, false},
    {1, 10, 7, 65536, true, false},
    {1, 1024, 1024, 1, false, false},
    {1, 2048, 32, 2, false, false},
    /* Batches. */
    {48, 128, 128, 64, false, true},
    {1024, 9, 9, 9, false, false},
    {0},
};

const conv_shape conv_shapes[] = {
    /* Stems. */
    {8, 224, 3, 64, 7, 2, 1},
    {8, 224, 3, 32, 3, 2, 1},
    {64, 28, 1, 32, 5, 1, 1},
    /* Residual networks. */
    {64, 32, 16, 16, 3, 1, 1},
    {64, 8, 64, 64, 3, 1, 1},
    {8, 56, 64, 64, 3, 1, 1},
    {8, 56, 64, 128, 3, 2, 1},
    {8, 14, 256, 256, 3, 1, 1},
    {8, 7, 512, 512, 3, 1, 1},
    {1, 28, 128, 128, 3, 1, 1},
    {8, 28, 128, 256, 1, 2, 1},
    /* Mobile networks. */
    {8, 56, 24, 144, 1, 1, 1},
    {8, 7, 960, 160, 1, 1, 1},
    {8, 56, 144, 144, 3, 1, 144},
    {8, 112, 96, 96, 3, 2, 96},
    {8, 14, 384, 384, 7, 1, 384},
    /* Groups, and odd sizes. */
    {8, 28, 256, 256, 3, 1, 32},
    {5, 37, 19, 45, 3, 1, 1},
    {3, 61, 33, 3, 5, 1, 1},
    {0},
};
