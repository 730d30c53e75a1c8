import torch

from alzray.training.strided_bfloat16 import guard_strided_convolutions


def test_a_strided_convolution_of_one_pixel_has_its_float32_gradient():
    convolution = torch.nn.Conv2d(32, 32, 5, stride=2, padding=2)
    pixel = torch.randn(16, 32, 1, 1)
    (expected,) = torch.autograd.grad(convolution(pixel).square().sum(), convolution.weight)
    guard_strided_convolutions(convolution)
    with torch.autocast("cpu"):
        output = convolution(pixel)
    (gradient,) = torch.autograd.grad(output.square().sum(), convolution.weight)
    torch.testing.assert_close(gradient, expected)
