"""The solvers for a centre's weights. Each returns a weight for every healthy window."""

import random
from collections.abc import Iterator, Sequence
from itertools import chain, cycle

import numpy as np

from bearingbench_plugins.detectors.svdd.objectives import Objective

_MAX_VERTICES = 8
_CROSSOVER_PROBABILITY = 0.5
_MUTATION_PROBABILITY = 0.5
_TOURNAMENT_SIZE = 3
_GREEDY_VERTEX_COUNT = 128
_GREEDY_STEP_SIZES = (0.5, 0.2, 0.05)

type Genes = dict[int, float]  # weight by the index of a healthy window; the others have 0


def run_genetic_search(
    objective: Objective, population_size: int, generation_count: int, seed: int
) -> np.ndarray:
    """Maximize `objective` with DEAP, from single windows, by blending and by mutating toward one.

    The genes are sparse, because dense random weights would all lie near the centroid.

    Args:
        objective: The fitness function.
        population_size: The number of individuals.
        generation_count: The number of generations.
        seed: The random seed. It also seeds the `random` module, from which DEAP draws.
    """
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):  # type: ignore[misc]
        weights = (1.0,)

    class Individual:
        def __init__(self, genes: Genes) -> None:
            self.genes = genes
            self.fitness = Fitness()

    def clone_individual(parent: Individual) -> Individual:
        child = Individual(parent.genes)
        child.fitness.wvalues = parent.fitness.wvalues
        return child

    def apply_crossover(first: Individual, second: Individual) -> tuple[Individual, Individual]:
        fraction = random.random()
        first.genes, second.genes = (
            _interpolate_genes(first.genes, second.genes, fraction),
            _interpolate_genes(second.genes, first.genes, fraction),
        )
        return first, second

    def apply_mutation(individual: Individual) -> tuple[Individual]:
        fraction = min(1.0, 1.5 * random.random() ** 2)  # mostly small, and sometimes 1
        individual.genes = _interpolate_genes(individual.genes, {next(vertices): 1.0}, fraction)
        return (individual,)

    def update_fitness(individuals: Sequence[Individual]) -> None:
        changed = [individual for individual in individuals if not individual.fitness.valid]
        if changed:
            values = _evaluate_genes(objective, [individual.genes for individual in changed])
            for individual, value in zip(changed, values.tolist(), strict=True):
                individual.fitness.values = (value,)

    random.seed(seed)
    vertices = _iter_candidate_vertices(objective.healthy, np.random.default_rng(seed))
    toolbox = base.Toolbox()
    toolbox.register("clone", clone_individual)
    toolbox.register("mate", apply_crossover)
    toolbox.register("mutate", apply_mutation)
    population = [Individual({next(vertices): 1.0}) for _ in range(population_size)]
    update_fitness(population)
    for _ in range(generation_count):
        parents = tools.selTournament(population, population_size - 1, _TOURNAMENT_SIZE)
        elite = tools.selBest(population, 1)
        offspring = algorithms.varAnd(
            parents, toolbox, _CROSSOVER_PROBABILITY, _MUTATION_PROBABILITY
        )
        population = [*elite, *offspring]
        update_fitness(population)
    return _expand_genes(tools.selBest(population, 1)[0].genes, len(objective.healthy))


def run_greedy_search(objective: Objective) -> np.ndarray:
    """Start at the best single window, then step toward windows while `objective` improves."""
    window_count = len(objective.healthy)
    vertices = np.unique(np.linspace(0, window_count - 1, _GREEDY_VERTEX_COUNT).astype(int))
    best_genes: Genes = {}
    best_fitness = -np.inf
    for _ in range(_MAX_VERTICES):
        step_sizes = _GREEDY_STEP_SIZES if best_genes else (1.0,)
        candidates = [
            _interpolate_genes(best_genes, {vertex: 1.0}, step_size)
            for vertex in vertices.tolist()
            for step_size in step_sizes
        ]
        fitness = _evaluate_genes(objective, candidates)
        if fitness.max() <= best_fitness:
            break
        best_genes, best_fitness = candidates[fitness.argmax()], fitness.max()
    return _expand_genes(best_genes, window_count)


def find_best_vertex(objective: Objective) -> np.ndarray:
    """Return the maximum of a convex `objective`, which lies at a single window."""
    window_count = len(objective.healthy)
    fitness = objective(np.arange(window_count)[:, None], np.ones((window_count, 1)))
    return _expand_genes({int(fitness.argmax()): 1.0}, window_count)


def _iter_candidate_vertices(healthy: np.ndarray, rng: np.random.Generator) -> Iterator[int]:
    """Alternate between any window and one on the convex hull, where the optima tend to be."""
    directions = rng.normal(size=(256, healthy.shape[1]))
    hull_vertices = {int((healthy @ direction).argmax()) for direction in directions}
    pairs = zip(cycle(rng.permutation(len(healthy)).tolist()), cycle(sorted(hull_vertices)))
    return chain.from_iterable(pairs)


def _interpolate_genes(start: Genes, end: Genes, fraction: float) -> Genes:
    """Move `fraction` of the way from `start` to `end`, and keep the largest weights."""
    genes: Genes = {}
    if fraction < 1:
        genes = {vertex: weight * (1 - fraction) for vertex, weight in start.items()}
    for vertex, weight in end.items():
        genes[vertex] = genes.get(vertex, 0.0) + weight * fraction
    if len(genes) <= _MAX_VERTICES:
        return genes
    largest = sorted(genes, key=genes.__getitem__)[-_MAX_VERTICES:]
    weight_sum = sum(map(genes.__getitem__, largest))
    return {vertex: genes[vertex] / weight_sum for vertex in largest}


def _evaluate_genes(objective: Objective, candidates: Sequence[Genes]) -> np.ndarray:
    width = max(map(len, candidates))
    vertices = [[*genes, *[0] * (width - len(genes))] for genes in candidates]
    weights = [[*genes.values(), *[0.0] * (width - len(genes))] for genes in candidates]
    return objective(np.array(vertices), np.array(weights))


def _expand_genes(genes: Genes, window_count: int) -> np.ndarray:
    weights = np.zeros(window_count)
    weights[list(genes)] = list(genes.values())
    return weights
