"""The training loop: epochs, early stopping, curves, and the state that lets a run resume."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]
from torch import Tensor, nn
from tqdm import tqdm

from sba_infer.arrays import Floats
from sba_infer.errors import InputError, SbaError
from sba_infer.storage import new_file
from sba_train.calibration import Validation
from sba_train.checkpoint import TorchFormat
from sba_train.dataset.ragged import Integers, Ragged
from sba_train.network import Network, autocast, training_device

log = logging.getLogger(__name__)

WARM_UP = 0.1  # the share of the steps in which the learning rate rises
BETA2 = 0.999
BUCKET_COST = 300  # one more pass through the network takes as long as this many tokens
CONSISTENCY = 0.25  # the weight on how far the adversarial step moves a text's vector
PATIENCE = 3  # epochs without a better validation figure, or a third of all if that is more
STATE = TorchFormat(
    "sba-training-state", 2, "the state of a run", "Leave out --resume to start afresh."
)


class Hyperparameters(NamedTuple):
    learning_rate: float
    embedding_learning_rate: float
    epsilon: float = 0.0  # of adversarial training, relative to the length of the word vectors
    weight_decay: float = 0.01


class BatchSource(Protocol):
    def __len__(self) -> int: ...

    def epoch(self, rng: np.random.Generator) -> Iterator[Any]:
        """Batches with `texts`. The loss takes those texts' vectors, and the batch."""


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


class RowwiseAdam(torch.optim.Optimizer):
    """Adam without momentum, and with one second moment a row. A step touches only the used rows.

    Unlike in SparseAdam, a row's moment also decays over the steps that it missed. So a rare
    word takes the large steps that it would under dense Adam, which it needs to be learned.
    """

    def __init__(self, tables: Iterable[Tensor]) -> None:
        super().__init__(tables, {"lr": 0.0, "step": 0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        group["step"] = step = group["step"] + 1
        for table in group["params"]:
            if table.grad is None:
                continue
            if not (state := self.state[table]):
                state.update(moment=table.new_zeros(len(table)), used=table.new_zeros(len(table)))
            sparse = table.grad.coalesce()
            rows, gradient = sparse.indices()[0], sparse.values()
            moment = state["moment"][rows] * BETA2 ** (step - state["used"][rows])
            moment += (1 - BETA2) * gradient.square().mean(dim=1)
            state["moment"][rows], state["used"][rows] = moment, step
            scale = (moment / (1 - BETA2**step)).sqrt() + 1e-8
            table.index_add_(0, rows, gradient * (-group["lr"] / scale[:, None]))


@torch.no_grad()
def encode(network: Network, texts: Ragged) -> Floats:
    """The texts' vectors, in FP32 and without dropout."""
    device = next(network.eval().parameters()).device
    order = np.argsort(texts.lengths, kind="stable")
    chunks = (texts.take(rows) for rows in np.split(order, range(256, len(order), 256)))
    vectors: Floats = torch.cat([network(*_inputs(c, device))[0] for c in chunks]).cpu().numpy()
    return vectors[np.argsort(order)]


class Trainer:
    """Trains `network` in place. After each epoch, all that it needs to resume is in `folder`."""

    def __init__(
        self,
        network: Network,
        loss: nn.Module,
        hyperparameters: Hyperparameters,
        folder: Path,
        identity: dict[str, Any],
    ) -> None:
        self.device = training_device()
        self.progress = Progress(time.strftime("%Y%m%d-%H%M%S"))
        self._network, self._loss, self._hyperparameters = network, loss, hyperparameters
        self._modules = nn.ModuleList([network, loss]).to(self.device)
        words = list(network.embedding.parameters())
        others = [p for p in self._modules.parameters() if not any(p is w for w in words)]
        self._optimizers = (
            torch.optim.AdamW(others, weight_decay=hyperparameters.weight_decay, fused=True),
            RowwiseAdam(words),
        )
        self._best: dict[str, Tensor] = {}
        self._state_path, self._identity = folder / "state.pt", identity

    def resume(self) -> None:
        """Loads the state of an earlier run, if there is one."""
        if not self._state_path.exists():
            return
        state = STATE.read(self._state_path)
        try:
            changed = [k for k, v in self._identity.items() if state["identity"].get(k) != v]
            if not changed:
                self._modules.load_state_dict(state["modules"])
                for optimizer, stored in zip(self._optimizers, state["optimizers"], strict=True):
                    optimizer.load_state_dict(stored)
                self._best, self.progress = state["best"], Progress(**state["progress"])
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise STATE.damaged(self._state_path, "it does not fit this network") from error
        if changed:
            raise InputError(
                f"The run in {self._state_path.parent} differs from this one in: "
                f"{', '.join(changed)}. Repeat its command, or leave out --resume to start afresh."
            )
        log.info("Resuming after epoch %d.", self.progress.epoch)

    def fit(
        self,
        batches: BatchSource,
        validate: Callable[[], Validation] | None,
        epochs: int,
        seed: int,
        fine_tuning: bool = False,
    ) -> None:
        """Leaves the network at its best epoch or, without validation, at its last.

        In fine-tuning, the initial weights compete as epoch 0.
        """
        progress, patience = self.progress, max(PATIENCE, epochs // 3)
        if progress.epoch and progress.planned != epochs:
            log.warning(
                "That run was planned for %d epochs, so the model will not be that of an unbroken "
                "run of %d.",
                *(progress.planned, epochs),
            )
        progress.planned = progress.planned or epochs
        if fine_tuning and validate and not progress.epoch:
            initial = validate()
            log.info("Before training: validation %s %.4f", initial.criterion, initial.merit)
            progress.best_merit, self._best = initial.merit, self._weights()
        while progress.epoch < epochs and progress.epoch - progress.best_epoch < patience:
            first_step = progress.epoch * len(batches)
            losses = self._train_epoch(batches, epochs, seed)
            result, loss = validate() if validate else None, float(np.mean(losses))
            progress.history.append({"loss": loss, **(result.figures if result else {})})
            self._save_curves(first_step, losses)
            if not result:
                progress.best_epoch = progress.epoch
            elif result.merit >= progress.best_merit:  # a tie, common on few rows, trains on
                progress.best_epoch, progress.best_merit = progress.epoch, result.merit
                self._best = self._weights()
            self._save()
            shown = f", validation {result.criterion} {result.merit:.4f}" if result else ""
            log.info("Epoch %d of %d: loss %.4f%s", progress.epoch, epochs, loss, shown)
        if progress.epoch < epochs:
            log.info("Stopped early: no gain since epoch %d.", progress.best_epoch)
        if self._best:
            self._network.load_state_dict(self._best)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self._network.state_dict().items()}

    def _train_epoch(self, batches: BatchSource, epochs: int, seed: int) -> list[float]:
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
            bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.4f}", refresh=False)
        return losses

    def _step(self, batch: Any, done: float) -> float:
        loss = self._backward(batch)
        for optimizer, peak in zip(self._optimizers, self._hyperparameters[:2], strict=True):
            optimizer.param_groups[0]["lr"] = peak * _one_cycle(done)
            optimizer.step()
            optimizer.zero_grad()
        return loss

    def _backward(self, batch: Any) -> float:
        """Adds the batch's gradient and, with an epsilon, that with its word vectors perturbed.

        That is adversarial training by the fast gradient method (FGM), after Miyato et al. 2017.
        """
        ids, lengths = _inputs(batch.texts, self.device)
        words = self._network.embedding(ids)
        x = words.detach().requires_grad_()
        buckets = _buckets(np.argsort(batch.texts.lengths, kind="stable"), batch.texts.lengths)
        places = np.argsort(np.concatenate([rows for rows, _ in buckets]))

        def run(x: Tensor) -> tuple[Tensor, Tensor]:
            with autocast(self.device):
                parts = [self._network.from_words(x[r, :n], lengths[r])[0] for r, n in buckets]
            vectors = torch.cat(parts)[places]
            return vectors, self._loss(vectors, batch)

        vectors, loss = run(x)
        if not loss.isfinite():
            raise SbaError("Training diverged: the loss is not finite. Try another --seed.")
        loss.backward()
        assert x.grad is not None
        if epsilon := self._hyperparameters.epsilon:
            size, slope = (each.norm(dim=(1, 2), keepdim=True) for each in (x.detach(), x.grad))
            moved, adversarial = run(x + epsilon * size * x.grad / (slope + 1e-12))
            drift = (moved - vectors.detach()).square().sum(dim=1).mean()
            (adversarial + CONSISTENCY * drift).backward()
        if words.requires_grad:
            words.backward(x.grad)
        return float(loss.detach())

    def _save(self) -> None:
        state = {
            "identity": self._identity,
            "progress": asdict(self.progress),
            "modules": self._modules.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "best": self._best,
        }
        STATE.write(self._state_path, state)

    def _save_curves(self, first_step: int, losses: list[float]) -> None:
        """Writes the epoch's TensorBoard events as one file, which a resumed run can replace.

        TensorBoard's own writer works in a thread, which dies with a traceback on a full disk.
        """
        epoch, now = self.progress.epoch, time.time()
        points = [("training/loss", loss, step) for step, loss in enumerate(losses, first_step)]
        for name, value in self.progress.history[-1].items():
            if name != "loss" and isinstance(value, float):
                points.append((f"validation/{name}", value, epoch))
        folder = self._state_path.parent / self.progress.curves
        with new_file(folder / f"events.out.tfevents.{epoch:05}") as file:
            writer = RecordWriter(file)
            writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
            for tag, value, step in points:
                event = Event(wall_time=now, step=step)
                event.summary.value.add(tag=tag, simple_value=value)
                writer.write(event.SerializeToString())


def _inputs(texts: Ragged, device: torch.device) -> tuple[Tensor, Tensor]:
    ids, lengths = (torch.as_tensor(a, device=device) for a in (texts.padded(), texts.lengths))
    return ids, lengths


def _buckets(rows: Integers, lengths: Integers) -> list[tuple[Integers, int]]:
    """Splits rows, which are sorted by length, where that saves padding. Each part has a width."""
    width = max(int(lengths[rows[-1]]), 1)
    saved = np.arange(1, len(rows) + 1) * (width - lengths[rows])
    if saved.max() < BUCKET_COST:
        return [(rows, width)]
    return [b for part in np.split(rows, [saved.argmax() + 1]) for b in _buckets(part, lengths)]


def _one_cycle(done: float) -> float:
    """The share of the peak learning rate: it rises linearly, then falls along a cosine."""
    if done < WARM_UP:
        return done / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
