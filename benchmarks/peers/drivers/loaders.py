"""The usual input pipeline: torchvision's transforms, one image at a time, under a DataLoader."""

from collections.abc import Callable

from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.peers.drivers import cifar
from benchmarks.peers.drivers.jobs import FedAvgJob
from benchmarks.peers.drivers.learner import Batches
from fclbench.data.augment import IMAGENET_MEAN, IMAGENET_STD

SCORING_BATCH_SIZE = 256
NORMALISE = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
)
AUGMENT = transforms.Compose(
    [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), NORMALISE]
)


class Pictures(Dataset[tuple[Tensor, int]]):
    def __init__(self, images: cifar.Labelled, transform: Callable[[Image.Image], Tensor]) -> None:
        self._pixels, labels = images
        self._transform = transform
        self.targets: list[int] = labels.tolist()  # Avalanche looks for this name.

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self._transform(Image.fromarray(self._pixels[row])), self.targets[row]


def training_set(job: FedAvgJob, task: int, client: int) -> Pictures:
    (images,) = cifar.clients_images(job, task, range(client, client + 1))
    return Pictures(images, AUGMENT)


def scoring_batches(job: FedAvgJob, task: int) -> Batches:
    return DataLoader(Pictures(cifar.held_out_images(job, task), NORMALISE), SCORING_BATCH_SIZE)
