import numpy as np


def kernel(survey, reference, dist):
    survey_total = np.sum(survey, axis=1)
    reference_total = np.sum(reference, axis=1)
    for i in range(survey.shape[0]):
        unshared = np.sum(np.abs(reference - survey[i]), axis=1)
        dist[i] = unshared / (reference_total + survey_total[i])
