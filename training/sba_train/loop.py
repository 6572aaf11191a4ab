"""The training loop: epochs, early stopping, curves, and the state that lets a run resume."""

import logging
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from sba_infer.arrays import Floats
from sba_infer.errors import InputError, SbaError
from sba_train.archives import Format
from sba_train.batches import Batch, Batches, TokenizedRows
from sba_train.curves import Curves
from sba_train.devices import fast_products, training_device
from sba_train.network import Network
from sba_train.objectives import Objective, Verdict
from sba_train.ragged import Ragged

log = logging.getLogger(__name__)

WARM_UP = 0.1  # the share of the steps in which the rate rises
WEIGHT_DECAY = 0.01
STEADINESS = 0.25  # the weight on how far the adversary moves a text's vector
PATIENCE = 3  # epochs without a better validation figure, or a third of all if that is more
STATE = Format("sba-training-state", 1, "the state of a run", "Leave out --resume to start afresh.")


class Pace(NamedTuple):
    rate: float
    word_rate: float  # each word vector is in few batches, so it takes larger steps
    attack: float  # how far the adversary moves a text's word vectors, relative to their length


@dataclass
class Progress:
    curves: str  # this run's folder of TensorBoard events
    planned: int = 0  # the epochs that its learning rate was spread over
    history: list[dict[str, float | None]] = field(default_factory=list)
    best_epoch: int = 0
    best_merit: float = -math.inf

    @property
    def epoch(self) -> int:
        return len(self.history)


@torch.no_grad()
def encode(network: Network, texts: Ragged) -> Floats:
    """The texts' vectors, in FP32 and without dropout."""
    device = next(network.eval().parameters()).device
    order = np.argsort(texts.lengths, kind="stable")
    chunks = (texts.take(rows) for rows in np.split(order, range(512, len(order), 512)))
    vectors: Floats = torch.cat([network(*_inputs(c, device))[0] for c in chunks]).cpu().numpy()
    return vectors[np.argsort(order)]


class Trainer:
    """Trains `network` in place. After each epoch, all that it needs to go on is in `folder`."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        pace: Pace,
        folder: Path,
        identity: dict[str, Any],
    ) -> None:
        self.device = training_device()
        self.progress = Progress(time.strftime("%Y%m%d-%H%M%S"))
        self._network, self._objective, self._attack = network, objective, pace.attack
        self._modules = nn.ModuleList([network, objective]).to(self.device)
        words = list(network.embedding.parameters())
        others = [p for p in self._modules.parameters() if not any(p is w for w in words)]
        self._optimizer = torch.optim.AdamW(
            [{"params": words, "peak": pace.word_rate}, {"params": others, "peak": pace.rate}],
            weight_decay=WEIGHT_DECAY,
            fused=True,
        )
        self._best: dict[str, Tensor] = {}
        self._state_path, self._identity = folder / "state.pt", identity

    def resume(self) -> bool:
        """Whether there was a run to go on with."""
        if not self._state_path.exists():
            log.warning("%s does not exist, so training starts afresh.", self._state_path)
            return False
        state = STATE.read(self._state_path)
        try:
            changed = [k for k, v in self._identity.items() if state["identity"].get(k) != v]
            if not changed:
                self._modules.load_state_dict(state["modules"])
                self._optimizer.load_state_dict(state["optimizer"])
                self._best, self.progress = state["best"], Progress(**state["progress"])
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise STATE.damaged(self._state_path, "it does not fit this network") from error
        if changed:
            raise InputError(
                f"The run in {self._state_path.parent} differs from this one in: "
                f"{', '.join(changed)}. Repeat its command, or leave out --resume to start afresh."
            )
        log.info("Resuming after epoch %d.", self.progress.epoch)
        return True

    def fit(self, batches: Batches, valid: TokenizedRows, epochs: int, seed: int) -> None:
        """Leaves the network with the weights of its best epoch."""
        progress, patience = self.progress, max(PATIENCE, epochs // 3)
        if progress.epoch and progress.planned != epochs:
            log.warning(
                "That run was planned for %d epochs, so the model will not be that of an unbroken "
                "run of %d.",
                *(progress.planned, epochs),
            )
        progress.planned = progress.planned or epochs
        while progress.epoch < epochs and progress.epoch - progress.best_epoch < patience:
            curves = Curves()
            loss = self._train_epoch(batches, epochs, seed, curves)
            verdict = self.validate(valid)
            progress.history.append({"loss": loss, **verdict.figures})
            for name, value in verdict.figures.items():
                if isinstance(value, float):
                    curves.add(f"validation/{name}", value, progress.epoch)
            curves.save(self._state_path.parent / progress.curves, progress.epoch)
            merit = verdict.figures[verdict.criterion] or 0.0
            if merit >= progress.best_merit:  # a tie, common on few rows, goes to more training
                progress.best_epoch, progress.best_merit = progress.epoch, merit
                self._best = {k: v.clone() for k, v in self._network.state_dict().items()}
            self._save()
            log.info(
                "Epoch %d of %d: loss %.4f, validation %s %.4f",
                *(progress.epoch, epochs, loss, verdict.criterion, merit),
            )
        if progress.epoch < epochs:
            log.info("Stopped early: no gain since epoch %d.", progress.best_epoch)
        self._network.load_state_dict(self._best)

    def validate(self, rows: TokenizedRows) -> Verdict:
        return self._objective.judge(encode(self._network, rows.texts), rows)

    def _train_epoch(self, batches: Batches, epochs: int, seed: int, curves: Curves) -> float:
        epoch = self.progress.epoch
        # Seeding each epoch by itself makes a resumed run the same as an unbroken one.
        rng = np.random.default_rng([seed, epoch])
        torch.manual_seed(rng.integers(1 << 62))
        self._modules.train()
        bar = tqdm(
            batches.epoch(rng), f"Epoch {epoch + 1}", len(batches), leave=False, disable=None
        )
        losses = []
        for step, batch in enumerate(bar, epoch * len(batches)):
            losses.append(self._step(batch, (step + 0.5) / (epochs * len(batches))))
            curves.add("training/loss", losses[-1], step)
            bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.4f}", refresh=False)
        return float(np.mean(losses))

    def _step(self, batch: Batch, done: float) -> float:
        """Learns from the batch, and from it again with its word vectors moved the worst way.

        That is adversarial training, after Miyato et al. 2017.
        """
        ids, lengths = _inputs(batch.texts, self.device)
        targets = [torch.as_tensor(a, device=self.device) for a in (batch.numbers, batch.labels)]
        words = self._network.embedding(ids)
        x = words.detach().requires_grad_()

        def run(x: Tensor) -> tuple[Tensor, Tensor]:
            with fast_products(self.device):
                vectors = self._network.from_words(x, lengths)[0]
            return vectors, self._objective(vectors, *targets)

        vectors, loss = run(x)
        if not loss.isfinite():
            raise SbaError("Training diverged: the loss is not finite. Try another --seed.")
        loss.backward()
        assert x.grad is not None
        if self._attack:
            size, slope = (t.norm(dim=(1, 2), keepdim=True) for t in (x.detach(), x.grad))
            moved, attacked = run(x + self._attack * size * x.grad / (slope + 1e-12))
            drift = (moved - vectors.detach()).square().sum(dim=1).mean()
            (attacked + STEADINESS * drift).backward()
        if words.requires_grad:
            words.backward(x.grad)
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * _one_cycle(done)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return float(loss.detach())

    def _save(self) -> None:
        state = {
            "identity": self._identity,
            "progress": asdict(self.progress),
            "modules": self._modules.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "best": self._best,
        }
        STATE.write(self._state_path, state)


def _inputs(texts: Ragged, device: torch.device) -> tuple[Tensor, Tensor]:
    ids, lengths = (torch.as_tensor(a, device=device) for a in (texts.padded(), texts.lengths))
    return ids, lengths


def _one_cycle(done: float) -> float:
    """Up in a straight line, then down along a cosine."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
