import pytest
import torch

from grpo_env.models import matmul


@pytest.mark.parametrize("shape", [(1, 6), (5, 6), (2, 3, 6), (0, 6)], ids=str)
@pytest.mark.parametrize("frozen", ["", "weight", "bias"])
def test_the_updates_kernel_gives_torchs_output_and_gradients(shape, frozen):
    layer, rows = torch.nn.Linear(6, 4), torch.randn(*shape[::-1]).permute(*reversed(range(len(shape))))
    for name, parameter in layer.named_parameters():
        parameter.requires_grad = name != frozen
    inputs = [rows.requires_grad_(), *(parameter for parameter in layer.parameters() if parameter.requires_grad)]

    def output_and_gradients(kernel):
        with matmul.training(layer, kernel):
            output = layer(rows)
        return output, *torch.autograd.grad(output.square().sum() + output.sum(), inputs)

    torch.testing.assert_close(output_and_gradients("onednn"), output_and_gradients("default"))
    assert "forward" not in vars(layer)
