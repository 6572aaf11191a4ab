"""The network as an ONNX graph, with dynamic batch and sequence axes."""

import copy
import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from sba_train.network import MASKED, BiLSTM, Network

OPSET = 17  # later ones have moved CUDA nodes onto the CPU
DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


class PaddingChannelLSTM(nn.Module):
    """The same BiLSTM as one node that needs no lengths, which FP16 TensorRT cannot take.

    One more input is 1 on padding, and its weight shuts the input gate. So the backward state
    stays exactly zero until the last real token. What the forward direction makes of the padding
    gets no attention. Copies of that input, with no weights, make the width a `multiple`.
    """

    def __init__(self, trained: BiLSTM, multiple: int) -> None:
        super().__init__()
        inputs, hidden = trained.forwards.input_size, trained.forwards.hidden_size
        self.channels = multiple - inputs % multiple
        shut = torch.zeros(4 * hidden, self.channels)
        shut[:hidden, 0] = MASKED
        weights = {}
        for suffix, direction in (("", trained.forwards), ("_reverse", trained.backwards)):
            for name, value in direction.state_dict().items():
                widened = name == "weight_ih_l0"
                weights[name + suffix] = torch.cat([value, shut], dim=1) if widened else value
        self.lstm = nn.LSTM(inputs + self.channels, hidden, bidirectional=True, device="meta")
        self.lstm.load_state_dict(weights, assign=True)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        padding = (~real)[..., None].to(x.dtype)
        states = self.states(torch.cat([x, *[padding] * self.channels], dim=2).transpose(0, 1))
        # In this order: Transpose, Cast, MatMul crashes the optimizer of onnxruntime 1.32.
        return states.float().transpose(0, 1)

    def states(self, x: Tensor) -> Tensor:
        """Tokens by batch by features, in and out."""
        # Left to itself, the exporter may fix the first state's batch size at the traced one.
        zeros = x.new_zeros(2, x.shape[1], self.lstm.hidden_size)
        states: Tensor = self.lstm(x, (zeros, zeros))[0]
        return states


def for_export(
    network: Network, dtype: torch.dtype, lstm: type[PaddingChannelLSTM] = PaddingChannelLSTM
) -> Network:
    """A copy whose embedding and LSTM are in `dtype`. All that follows them stays in FP32."""
    exported = copy.deepcopy(network)
    assert isinstance(exported.bilstm, BiLSTM)
    exported.embedding.to(dtype)
    # Tensor cores, which only FP16 uses, want sizes in multiples of 8.
    exported.bilstm = lstm(exported.bilstm, 8 if dtype == torch.float16 else 1).to(dtype)
    return exported.eval()


def trace(network: Network, precision: str) -> bytes:
    exported = for_export(network, DTYPES[precision])
    example = (torch.ones(2, 5, dtype=torch.int32), torch.tensor([5, 3], dtype=torch.int32))
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # of what the parity check then tests
        torch.onnx.export(
            exported,
            example,
            graph,  # type: ignore[arg-type]
            input_names=["ids", "lengths"],
            output_names=["vectors", "attention"],
            dynamic_axes={
                "ids": {0: "batch", 1: "tokens"},
                "lengths": {0: "batch"},
                "vectors": {0: "batch"},
                "attention": {0: "batch", 1: "tokens"},
            },
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = network.sizes.dimension
    return bytes(model.SerializeToString())
