"""The candidate `blend`: the mean of other candidates' probabilities, in one graph."""

from collections.abc import Sequence

from forewarn.export.onnx_builder import Graph
from forewarn.models.forecasting.protocol import ModelGraph
from forewarn_edge.features import BlendFeatures, SequenceFeatures
from forewarn_edge.forecasting.bundle import ForecastBundle


def blend(members: Sequence[ForecastBundle]) -> ModelGraph:
    """The mean of some bundles. Its variance is their own, plus their disagreement."""
    inputs = BlendFeatures(parts=[member.metadata.inputs for member in members])
    graph, columns = Graph(None), []
    for place, member in enumerate(members):
        graph.embed(member.onnx, prefix=f"{place}_")
        outputs = [f"{place}_probability", f"{place}_uncertainty"]
        if isinstance(member.metadata.inputs, SequenceFeatures):
            places = graph.positions(f"{place}_places")
            outputs = [graph.Gather(output, places) for output in outputs]
        columns.append([graph.Unsqueeze(output, [1]) for output in outputs])
    probabilities, deviations = (graph.Concat(*each, axis=1) for each in zip(*columns, strict=True))
    return ModelGraph(inputs, graph, *_mixed(graph, probabilities, deviations))


def blend_of_scores(blended: ModelGraph, members: int) -> ModelGraph:
    """The end of a blend's graph alone. Its input is each row's probabilities and uncertainties, by member."""
    graph = Graph(["rows", 2, members])
    probabilities, deviations = (graph.Gather(graph.inputs, place, axis=1) for place in (0, 1))
    return ModelGraph(blended.inputs, graph, *_mixed(graph, probabilities, deviations))


def _mixed(graph: Graph, probabilities: str, deviations: str) -> tuple[str, str]:
    mean, disagreement = graph.moments(probabilities, axis=1)
    return mean, graph.Add(disagreement, graph.ReduceMean(graph.Mul(deviations, deviations), [1], keepdims=0))
