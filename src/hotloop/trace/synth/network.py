"""The generative model: a GRU that gives the next event's token, and a log-normal law for its duration."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH, _WINDOW, _BATCH = 96, 48, 24


class Generator(nn.Module):
    def __init__(self, tokens: Tensor, logs: Tensor) -> None:
        """It starts from each token's own mean and spread, and learns what the context adds."""
        super().__init__()
        count = int(tokens.max()) + 1
        seen = torch.bincount(tokens, minlength=count).clamp(min=1)
        self.mean = torch.zeros(count).index_add(0, tokens, logs) / seen
        variance = torch.zeros(count).index_add(0, tokens, (logs - self.mean[tokens]) ** 2) / seen
        self.spread = variance.sqrt().clamp(min=0.02)
        self.bounds = [
            torch.zeros(count).scatter_reduce(0, tokens, logs, way, include_self=False)
            for way in ("amin", "amax")
        ]
        self.embed, self.recur = nn.Embedding(count, _WIDTH), nn.GRU(_WIDTH, _WIDTH, batch_first=True)
        self.following, self.timing = nn.Linear(_WIDTH, count), nn.Linear(_WIDTH, 2)
        nn.init.zeros_(self.timing.weight)
        nn.init.zeros_(self.timing.bias)

    def law(self, states: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the deviation of log(1 + microseconds), from the states after these tokens."""
        shift, scale = self.timing(states).unbind(-1)
        return self.mean[tokens] + self.spread[tokens] * shift, self.spread[tokens] * (2 * scale.tanh()).exp()


def fit(sequences: Sequence[tuple[list[int], list[float]]], updates: int) -> tuple[Generator, float]:
    """The model, and its last loss on the tokens in bits. A sequence repeats, as the steps of a loop do."""
    rings = [
        (torch.tensor(tokens), torch.tensor(micros, dtype=torch.float32).log1p())
        for tokens, micros in sequences
    ]
    model = Generator(torch.cat([tokens for tokens, _ in rings]), torch.cat([logs for _, logs in rings]))
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 0.02, total_steps=max(updates, 10), pct_start=0.15
    )
    lanes = [rings[int(each)] for each in torch.randperm(max(_BATCH, len(rings)))[:_BATCH] % len(rings)]
    offsets, state, bits = [int(torch.randint(len(tokens), ())) for tokens, _ in lanes], None, math.nan
    for update in range(updates):
        # Each row goes on where it left off, so that the state can hold more than one window.
        places = [
            (start + update * _WINDOW + torch.arange(_WINDOW + 1)) % len(own[0])
            for start, own in zip(offsets, lanes, strict=True)
        ]
        tokens, logs = (
            torch.stack([own[part][at] for own, at in zip(lanes, places, strict=True)]) for part in (0, 1)
        )
        states, state = model.recur(model.embed(tokens[:, :-1]), state)
        surprise = functional.cross_entropy(model.following(states).flatten(0, 1), tokens[:, 1:].flatten())
        mean, deviation = model.law(states, tokens[:, :-1])
        misfit = (((logs[:, :-1] - mean) / deviation) ** 2 / 2 + deviation.log()).mean()
        optimiser.zero_grad()
        (surprise + 0.1 * misfit).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        state, bits = state.detach(), surprise.item() / math.log(2)
    return model, bits


@torch.no_grad()
def sample(model: Generator, before: list[int], counts: Tensor) -> tuple[list[int], Tensor]:
    """Tokens that follow `before`, and the state after each.

    They are drawn without replacement from `counts`. A free run would stay in the commonest layers, and often
    have no collective at all.
    """
    states, state = model.recur(model.embed(torch.tensor([before])))
    tokens, after, left = [], [], counts.clone()
    for _ in range(int(counts.sum())):
        logits = model.following(states[0, -1]).masked_fill(left <= 0, -math.inf)
        token = torch.multinomial(logits.softmax(0), 1)
        left[token] -= 1
        states, state = model.recur(model.embed(token[None]), state)
        tokens.append(int(token))
        after.append(states[0, 0])
    return tokens, torch.stack(after)


@torch.no_grad()
def durations(model: Generator, tokens: list[int], states: Tensor) -> Tensor:
    """A new draw on each call, within the range that each token was seen with."""
    ids = torch.tensor(tokens)
    mean, deviation = model.law(states, ids)
    return (mean + deviation * torch.randn(len(tokens))).clamp(*(each[ids] for each in model.bounds)).expm1()
