"""The one lookup for a part of a recipe: ours by its name, or another's as `module:name`."""

import inspect
import pkgutil
from importlib import import_module
from typing import Any

from torch import nn

from alzray.config.recipe import Model
from alzray.discovery import classes_in_module
from alzray.errors import InputError, suggest
from alzray.models.own import NO_CODE, OwnCode

FROM_TIMM = "from_timm"  # the backbone of every name that has no file


def built_in_names(setting: str) -> list[str]:
    """Our backbones, fusions or estimators. Each is a file in the package of that name."""
    package = import_module(f"alzray.models.{setting}s")
    return [module.name for module in pkgutil.iter_modules(package.__path__) if module.name != FROM_TIMM]


def find_part(setting: str, name: str, own: OwnCode = NO_CODE) -> Any:
    """What a setting names: the user's class or function, an installed one, or else our class or module.

    Args:
        setting: `backbone`, `fusion`, `estimator`, `network` or `loss`.
        name: Its value.
        own: The recipe's code, from whose copy the user's parts are imported.
    """
    if name in own.parts:
        return own.load(name)
    if ":" in name:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"{name} cannot be imported ({error}). Correct model.{setting}, or install it.") from None
    names = built_in_names(setting)
    if name not in names:
        if setting != "backbone":
            raise InputError(
                f"model.{setting} is {name!r}, which is not built in, nor module:Class. {suggest(name, names)}"
            )
        name = FROM_TIMM
    module = f"alzray.models.{setting}s.{name}"
    return next(iter(classes_in_module(module, nn.Module)), import_module(module))


def options_for(setting: str, settings: Model, own: OwnCode) -> dict[str, Any]:
    """One part's share of `model.options`: those that its constructor names, and for the last part all the rest."""
    if len(settings.option_takers) == 1:
        return dict(settings.options)
    named = {
        one: inspect.signature(find_part(one, name, own)).parameters.keys() for one, name in settings.own_parts.items()
    }
    taken = set(named.get(setting, ()))
    if setting == settings.option_takers[-1]:  # it refuses those that it does not know
        taken |= settings.options.keys() - set().union(*named.values())
    return {option: value for option, value in settings.options.items() if option in taken}


def build_own_part(setting: str, settings: Model, own: OwnCode, **arguments: Any) -> nn.Module:
    """Builds the user's backbone, fusion or network. `arguments` are passed by position, and named in an error."""
    name = settings.parts[setting]
    part = find_part(setting, name, own)
    options = options_for(setting, settings, own)
    try:
        inspect.signature(part).bind(*arguments.values(), **options)
    except TypeError as error:
        call = f"{name.partition(':')[2]}({', '.join([*arguments, *(f'{option}=…' for option in options)])})"
        raise InputError(f"{name} cannot be built as {call}: {error}. Correct it, or model.options.") from None
    module = part(*arguments.values(), **options)
    if not isinstance(module, nn.Module):
        raise InputError(f"{name} is no torch.nn.Module, which model.{setting} must be.")
    return module
