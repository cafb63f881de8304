#!/bin/sh
# Runs fashion_mnist on blank training data, and on test data of the given form.
# usage: fashion_data.sh PROGRAM IMAGE_SHAPE LABEL_SHAPE LABEL, with shapes such as "64 28 28"
set -eu

# idx BYTE SIZE...: an IDX file that is full of BYTE. Each size must be below 256.
idx() {
    byte=$1 count=1
    shift
    printf '\0\0\10%b' "\\0$(printf %o $#)"
    for size; do
        printf '\0\0\0%b' "\\0$(printf %o "$size")"
        count=$((count * size))
    done
    head -c $count /dev/zero | tr '\0' "\\$(printf %o "$byte")"
}

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
idx 0 64 28 28 >"$folder/train-images-idx3-ubyte.gz"
idx 9 64 >"$folder/train-labels-idx1-ubyte.gz"
idx 0 $2 >"$folder/t10k-images-idx3-ubyte.gz"
idx "$4" $3 >"$folder/t10k-labels-idx1-ubyte.gz"
"$1" --data "$folder"
