"""Define the Q-network of the adaptation agent, and the greedy policy that is saved and loaded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from umlrl.runtime.storage.archives import ArchiveFormat, ArchiveHeader
from umlrl.runtime.storage.errors import ModelError
from umlrl.workflows.agent.observations import (
    ACTION_FEATURE_COUNT,
    CONTEXT_CHANNEL_COUNT,
    TraversalEncoder,
    stack_observations,
)
from umlrl.workflows.case_base import FilePath
from umlrl.workflows.domain import WorkflowDomain
from umlrl.workflows.problem import AdaptationProblem, WorkflowEdit
from umlrl.workflows.traversal import WorkflowTraversal

CONTEXT_WIDTH, ACTION_WIDTH = 64, 32
AGENT_ARCHIVE = ArchiveFormat("an agent for workflows", ".agent", format=1)
AGENT_KIND = "workflow adapter"


class AdaptationQNetwork(nn.Module):
    """A dueling Q-network that scores actions by their features, so it suits any operand.

    The names of its layers are the keys of stored `.agent` files.
    """

    def __init__(self, word_count: int) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Linear(CONTEXT_CHANNEL_COUNT * word_count, CONTEXT_WIDTH), nn.ReLU()
        )
        self.value = nn.Linear(CONTEXT_WIDTH, 1)
        self.situation = nn.Linear(CONTEXT_WIDTH, ACTION_WIDTH)
        self.numbers = nn.Linear(ACTION_FEATURE_COUNT, ACTION_WIDTH)
        self.words = nn.EmbeddingBag(word_count, ACTION_WIDTH, mode="sum", padding_idx=0)
        self.hidden = nn.Sequential(nn.ReLU(), nn.Linear(ACTION_WIDTH, ACTION_WIDTH), nn.ReLU())
        self.advantage = nn.Linear(ACTION_WIDTH, 1)
        with torch.no_grad():
            self.words.weight *= 0.1

    def forward(self, observation: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Return the Q-value of each action row of `observation`."""
        context, words = self.context(observation["context"]), observation["words"].long()
        word_embeddings = self.words(words.flatten(end_dim=-2)).unflatten(0, words.shape[:-1])
        actions = self.numbers(observation["numbers"]) + word_embeddings
        actions = actions + self.situation(context).unsqueeze(-2)
        return torch.add(self.value(context), self.advantage(self.hidden(actions)).squeeze(-1))


class AdaptationAgent:
    """Takes the valid action with the highest Q-value at each site, and never backtracks."""

    def __init__(self, network: AdaptationQNetwork, vocabulary: Sequence[str], domain: str) -> None:
        self.network, self.vocabulary, self.domain = network, vocabulary, domain

    def find_edits(self, problem: AdaptationProblem) -> list[WorkflowEdit] | None:
        """Return edits that solve `problem`, or None if the agent reaches a dead end."""
        return self.find_edits_batched([TraversalEncoder(problem, self.vocabulary)])[0]

    @torch.no_grad()
    def find_edits_batched(
        self, encoders: Sequence[TraversalEncoder]
    ) -> list[list[WorkflowEdit] | None]:
        """Return the result of `find_edits` for the problem of each encoder, in one batch."""
        traversals = {encoder: WorkflowTraversal(encoder.problem) for encoder in encoders}
        active, device = dict(traversals), self.network.value.weight.device
        while active:
            results = [encoder.get_observation(traversal) for encoder, traversal in active.items()]
            batch = stack_observations([observation for _, observation in results])
            inputs = {name: torch.as_tensor(array, device=device) for name, array in batch.items()}
            q_rows = self.network(inputs).tolist()
            for encoder, (actions, _), q_values in zip(list(active), results, q_rows, strict=True):
                valid = [index for index, action in enumerate(actions) if not action.violation]
                if valid:
                    active[encoder].apply_action(actions[max(valid, key=q_values.__getitem__)])
                if not valid or active[encoder].is_finished:
                    del active[encoder]
        return [
            traversal.edits if traversal.is_finished else None for traversal in traversals.values()
        ]

    def save(self, path: FilePath) -> None:
        """Write the weights, the vocabulary and the domain's name to the archive `path`."""
        header = {"agent": AGENT_KIND, "domain": self.domain, "vocabulary": list(self.vocabulary)}
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        AGENT_ARCHIVE.write(Path(path), header, weights)

    @classmethod
    def load(cls, path: FilePath, domain: WorkflowDomain) -> AdaptationAgent:
        """Read an agent that `save` wrote.

        Args:
            path: The `.agent` file.
            domain: The domain in which the agent will be used.

        Raises:
            ModelError: The file is damaged, is no workflow agent, or belongs to another domain.
        """

        def build_agent(
            header: ArchiveHeader, arrays: Mapping[str, NDArray[np.generic]]
        ) -> AdaptationAgent:
            if header.get("agent") != AGENT_KIND:
                raise ModelError(f"{path} holds a plant's policy, and not an agent for workflows.")
            if header["domain"] != domain.model.name:
                raise ModelError(
                    f"{path} was trained for {header['domain']}, not {domain.model.name}."
                )
            vocabulary = [str(word) for word in header["vocabulary"]]
            if len(set(vocabulary)) != len(arrays["words.weight"]):
                raise ValueError("the vocabulary size differs from the embedding size")
            network = AdaptationQNetwork(len(vocabulary))
            network.load_state_dict(
                {name: torch.tensor(arrays[name]) for name in network.state_dict()}
            )
            return cls(network, vocabulary, header["domain"])

        return AGENT_ARCHIVE.read(Path(path), build_agent)
