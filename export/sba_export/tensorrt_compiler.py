"""TensorRT's parser and builder: an ONNX graph in, a serialized engine out."""

from sba_infer.backends.cuda.driver import Gpu
from sba_infer.backends.cuda.tensorrt import LATENCY_BATCH
from sba_infer.backends.cuda.tensorrt_library import TensorRt
from sba_infer.errors import SbaError

TYPICAL_TOKENS = 16  # the length that kernels are chosen for


def compile_engine(
    library: TensorRt, graph: bytes, max_batch: int, max_tokens: int, gpu: Gpu | None
) -> bytes:
    """Returns the serialized engine. With a GPU, its context must be current."""
    api, check = library.api, library.check
    builder = library.start(api.Builder, gpu)
    # TensorRT 11 has no FP16 flag: the types in the graph decide.
    strongly_typed = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = check(builder.create_network(strongly_typed), "make a network")
    parser = api.OnnxParser(network, library.logger)
    if not parser.parse(graph):
        errors = (str(parser.get_error(index)) for index in range(parser.num_errors))
        raise SbaError("\n".join([f"{library} could not parse the graph:", *errors]))

    config = check(builder.create_builder_config(), "make a configuration")
    config.clear_flag(api.BuilderFlag.TF32)  # it would round FP32 products as FP16 does
    for usual, most in ((1, min(LATENCY_BATCH, max_batch)), (max_batch, max_batch)):
        profile = builder.create_optimization_profile()
        tokens = min(TYPICAL_TOKENS, max_tokens)
        profile.set_shape("ids", (1, 1), (usual, tokens), (most, max_tokens))
        profile.set_shape("lengths", (1,), (usual,), (most,))
        check(config.add_optimization_profile(profile) >= 0, "add a profile")

    engine = builder.build_serialized_network(network, config)
    remedy = "If memory ran out, build with a smaller --max-batch or --max-tokens."
    return bytes(check(engine, "build the engine", remedy))
