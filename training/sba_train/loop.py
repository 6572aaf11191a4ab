"""The training loop: epochs, early stopping, curves, and the state that lets a run resume."""

import logging
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from sba_infer.arrays import Floats
from sba_infer.errors import InputError, SbaError
from sba_infer.metrics import Metrics, measure
from sba_train import checkpoint
from sba_train.batches import Batch, Batches, TokenizedPairs
from sba_train.calibration import best_threshold
from sba_train.losses import PairLoss
from sba_train.network import SBA
from sba_train.ragged import Ragged

log = logging.getLogger(__name__)

PEAK_RATE = 3e-3
WARM_UP = 0.1  # the share of the steps in which the rate rises
WEIGHT_DECAY = 0.01
PATIENCE = 3  # epochs without a better validation AUC
STATE = "sba-training-state"


@dataclass
class Progress:
    curves: str  # this run's folder of TensorBoard events
    epoch: int = 0
    best_epoch: int = 0
    best_auc: float = -1.0


class Trainer:
    """Trains `network` in place. After each epoch, all that it needs to go on is in `folder`."""

    def __init__(self, network: SBA, folder: Path, identity: dict[str, Any], seed: int) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.progress = Progress(time.strftime("%Y%m%d-%H%M%S"))
        self._network, self._loss = network, PairLoss()
        self._modules = nn.ModuleList([network, self._loss]).to(self.device)
        self._optimizer = torch.optim.AdamW(
            self._modules.parameters(), weight_decay=WEIGHT_DECAY, fused=True
        )
        self._best: dict[str, Tensor] = {}
        self._state_path = folder / "state.pt"
        self._identity, self._seed = identity, seed

    def resume(self) -> bool:
        """Whether there was a run to go on with."""
        if not self._state_path.exists():
            log.warning("%s does not exist, so training starts afresh.", self._state_path)
            return False
        state = checkpoint.read(self._state_path, STATE)
        if changed := [k for k, v in self._identity.items() if state["identity"].get(k) != v]:
            raise InputError(
                f"The run in {self._state_path.parent} differs from this one in: "
                f"{', '.join(changed)}. Repeat its command, or leave out --resume to start afresh."
            )
        self._modules.load_state_dict(state["modules"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._best, self.progress = state["best"], Progress(**state["progress"])
        log.info("Resuming after epoch %d.", self.progress.epoch)
        return True

    def fit(self, batches: Batches, valid: TokenizedPairs, epochs: int, objective: str) -> None:
        """Leaves the network with the weights of its best epoch."""
        progress = self.progress
        with SummaryWriter(str(self._state_path.parent / progress.curves)) as curves:
            while progress.epoch < epochs and progress.epoch - progress.best_epoch < PATIENCE:
                loss = self._train_epoch(batches, epochs, curves)
                progress.epoch += 1
                figures = self.validate(valid, objective)[2]
                for name, value in figures.items():
                    if value is not None:
                        curves.add_scalar(f"validation/{name}", value, progress.epoch)
                curves.flush()
                auc = figures["auc"] or 0.0
                if auc >= progress.best_auc:  # a tie, common on few pairs, goes to more training
                    progress.best_epoch, progress.best_auc = progress.epoch, auc
                    self._best = {k: v.clone() for k, v in self._network.state_dict().items()}
                self._save()
                log.info(
                    "Epoch %d of %d: loss %.4f, validation AUC %.4f, F1 %.4f",
                    *(progress.epoch, epochs, loss, auc, figures["f1"]),
                )
        if progress.epoch < epochs:
            log.info("Stopped early: no gain since epoch %d.", progress.best_epoch)
        self._network.load_state_dict(self._best)

    @torch.no_grad()
    def validate(self, pairs: TokenizedPairs, objective: str) -> tuple[Floats, float, Metrics]:
        """The pairs' scores, the best threshold for them, and the figures that it gives."""
        self._modules.eval()
        order = np.argsort(pairs.texts.lengths, kind="stable")
        chunks = np.split(order, range(512, len(order), 512))
        encoded = torch.cat([self._encode(pairs.texts.take(rows)) for rows in chunks])
        vectors = encoded.cpu().numpy()[np.argsort(order)]
        scores = (vectors[pairs.sides[:, 0]] * vectors[pairs.sides[:, 1]]).sum(axis=1).clip(-1, 1)
        threshold = best_threshold(scores, pairs.labels, objective)
        matches = (scores >= np.float64(threshold)) & pairs.texts.lengths[pairs.sides].all(axis=1)
        return scores, threshold, measure(scores, matches, pairs.labels)

    def _train_epoch(self, batches: Batches, epochs: int, curves: SummaryWriter) -> float:
        epoch = self.progress.epoch
        # Seeding each epoch by itself makes a resumed run the same as an unbroken one.
        rng = np.random.default_rng([self._seed, epoch])
        torch.manual_seed(rng.integers(1 << 62))
        self._modules.train()
        bar = tqdm(
            batches.epoch(rng), f"Epoch {epoch + 1}", len(batches), leave=False, disable=None
        )
        losses = []
        for step, batch in enumerate(bar, epoch * len(batches)):
            losses.append(self._step(batch, _rate((step + 0.5) / (epochs * len(batches)))))
            curves.add_scalar("training/loss", losses[-1], step)
            bar.set_postfix_str(f"loss {np.mean(losses[-50:]):.4f}", refresh=False)
        return float(np.mean(losses))

    def _step(self, batch: Batch, rate: float) -> float:
        u, v = self._encode(batch.texts).chunk(2)
        loss = self._loss(u, v, self._tensor(batch.labels), self._tensor(batch.sides))
        if not loss.isfinite():
            raise SbaError("Training diverged: the loss is not finite. Try another --seed.")
        self._optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._modules.parameters(), 5.0)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.step()
        return float(loss.detach())

    def _encode(self, texts: Ragged) -> Tensor:
        vectors: Tensor = self._network(self._tensor(texts.padded()), self._tensor(texts.lengths))[
            0
        ]
        return vectors

    def _tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _save(self) -> None:
        state = {
            "identity": self._identity,
            "progress": asdict(self.progress),
            "modules": self._modules.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "best": self._best,
        }
        checkpoint.write(self._state_path, STATE, state)


def _rate(done: float) -> float:
    """One cycle: up in a straight line, then down along a cosine."""
    if done < WARM_UP:
        return PEAK_RATE * done / WARM_UP
    return PEAK_RATE * (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
