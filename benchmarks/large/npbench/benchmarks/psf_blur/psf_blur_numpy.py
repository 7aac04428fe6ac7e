def kernel(sample, psf, image):
    nz, ny, nx = image.shape
    image[:] = 0.0
    for i in range(psf.shape[0]):
        for j in range(psf.shape[1]):
            for k in range(psf.shape[2]):
                image += psf[i, j, k] * sample[i : i + nz, j : j + ny, k : k + nx]
