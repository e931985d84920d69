"""The paper's mixture on a GPU, beside plain PyTorch on the same GPU and scikit-learn on the CPU.

    python benchmarks/models_gpu.py [rows]

Needs the `gpu` extra, and PyTorch built for CUDA.
"""

import sys

import numpy as np
import torch
from harness import print_table
from model_tasks import make, timed
from sklearn.mixture import GaussianMixture

import bayesloom as bl

WIDTH, SIZE, ITERATIONS = 150, 4, 10


def plain_torch(X, centres):
    rows, means = torch.from_numpy(X).cuda(), torch.from_numpy(centres).cuda()
    covariances = torch.eye(WIDTH).to(rows).repeat(SIZE, 1, 1)
    weights = torch.ones(SIZE).to(rows) / SIZE
    for _ in range(ITERATIONS):
        normals = map(torch.distributions.MultivariateNormal, means, covariances)
        shares = (torch.stack([normal.log_prob(rows) for normal in normals]) + weights.log()[:, None]).softmax(0)
        weights, means = shares.mean(1), shares @ rows / shares.sum(1, keepdim=True)
        covariances = torch.stack([torch.cov(rows.T, correction=0, aweights=share) for share in shares])
    parts = map(bl.MultivariateNormal, means.cpu().numpy(), covariances.cpu().numpy())
    return bl.GeneralMixtureModel(list(parts), weights.cpu().numpy())


def main(n_rows):
    X, _, centres = make((n_rows, WIDTH, SIZE))

    def ours(rows=X, device="cuda"):
        model = bl.GeneralMixtureModel([bl.MultivariateNormal(centre, np.eye(WIDTH)) for centre in centres])
        return model.fit(rows, max_iter=ITERATIONS, tol=None, device=device)

    start = {"means_init": centres, "weights_init": np.ones(SIZE) / SIZE, "precisions_init": [np.eye(WIDTH)] * SIZE}
    theirs = GaussianMixture(SIZE, max_iter=ITERATIONS, tol=0, init_params="random_from_data", **start)
    # Both libraries compile or load their kernels at the first call.
    ours(X[:20_000]), ours(X[:20_000], "cpu"), plain_torch(X[:20_000], centres)
    fits = {
        "bayesloom, GPU": ours,
        "PyTorch, GPU": lambda: plain_torch(X, centres),
        "bayesloom, CPU": lambda: ours(device="cpu"),
        "scikit-learn, CPU": lambda: theirs.fit(X),
    }
    results = {name: timed(fit) for name, fit in fits.items()}
    rows = [(name, f"{seconds:.3g}", f"{model.score(X[:10_000]):.4f}") for name, (seconds, model) in results.items()]
    print_table(["Fit", "Seconds", "Mean log-likelihood"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
