"""Runs inside each worker of a vLLM server, and lets it take weights as data over `/collective_rpc`."""

import base64
from typing import Any

import safetensors.torch


class WeightReceiver:
    """vLLM mixes this into its worker class. A request may be retried, so each method can safely be repeated."""

    model_config: Any
    reload_weights: Any

    def grpo_env_dtype(self) -> str:
        return str(self.model_config.dtype).removeprefix("torch.")

    def grpo_env_receive(self, number: str, parcel: str) -> None:
        if number == "0":
            vars(self)["_grpo_env_parcels"] = {}
        vars(self)["_grpo_env_parcels"][number] = safetensors.torch.load(base64.b64decode(parcel))

    def grpo_env_load(self, count: str) -> None:
        parcels = vars(self)["_grpo_env_parcels"]
        if len(parcels) != int(count):
            raise ValueError(f"{len(parcels)} of {count} parcels of weights arrived")
        self.reload_weights(weights_iterator=(item for parcel in parcels.values() for item in parcel.items()))
