"""What the stand-in's controllers share."""

from dataclasses import dataclass

from ..names import Names
from .cloud import Cloud
from .kube import Informer, Kube


@dataclass(frozen=True)
class Context:
    kube: Kube
    cloud: Cloud
    names: Names
    ingresses: Informer
    services: Informer
