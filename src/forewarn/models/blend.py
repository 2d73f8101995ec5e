"""The candidate `blend`: the mean of other candidates' probabilities, in one graph."""

from collections.abc import Sequence

from forewarn.models.graph import Graph
from forewarn.models.lesson import Fitted
from forewarn_edge.bundle import Bundle
from forewarn_edge.features import Blend, Sequences


def blend(members: Sequence[Bundle]) -> Fitted:
    """Its variance is the members' own, plus their disagreement."""
    inputs = Blend(parts=[member.card.inputs for member in members])
    graph, columns = Graph(None), []
    for place, member in enumerate(members):
        graph.embed(member.onnx, prefix=f"{place}_")
        outputs = [f"{place}_probability", f"{place}_uncertainty"]
        if isinstance(member.card.inputs, Sequences):
            places = graph.positions(f"{place}_places")
            outputs = [graph.Gather(output, places) for output in outputs]
        columns.append([graph.Unsqueeze(output, [1]) for output in outputs])
    probabilities, deviations = (graph.Concat(*each, axis=1) for each in zip(*columns, strict=True))
    mean, disagreement = graph.moments(probabilities, axis=1)
    variance = graph.Add(disagreement, graph.ReduceMean(graph.Mul(deviations, deviations), [1], keepdims=0))
    return Fitted(inputs, graph, mean, variance, {"members": [member.card.candidate for member in members]})
