"""Read the Alignment RDF format of the ontology-matching community."""

from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from er_monitor.errors import InputError
from er_monitor.inputs.chunk import Chunk, as_bytes
from er_monitor.inputs.known_layouts import ALIGNMENT
from er_monitor.inputs.layout_matching import Catalogue
from er_monitor.inputs.read_context import ReadContext
from er_monitor.notices import InputInfo

_ROLES = {**ALIGNMENT.needed, **ALIGNMENT.optional}


def _local_name(name: str) -> str:
    return name.rpartition("}")[2]


def _value(element: Element) -> str:
    named = (value for key, value in element.attrib.items() if _local_name(key) in ("resource", "about"))
    return next(named, None) or (element.text or "").strip() or (_value(element[0]) if len(element) == 1 else "")


def read_alignment(name: str, stream: IO[bytes], catalogue: Catalogue, context: ReadContext) -> Chunk:
    """Read an alignment's cells as rows. A cell with no relation is an equivalence."""
    if catalogue.role not in ("log", "gold"):
        raise InputError(f"{name}: expected a table, not XML")
    cells, is_alignment = [], False
    try:
        for _, element in iterparse(stream, forbid_entities=False, forbid_external=True):
            is_alignment |= _local_name(element.tag) == "Alignment"
            if _local_name(element.tag) == "Cell":
                parts = {_local_name(key): value for key, value in element.attrib.items()}
                parts |= {_local_name(part.tag): _value(part) for part in element}
                cells.append(parts | {"relation": parts.get("relation") or "="})
                element.clear()
    except DefusedXmlException:
        raise InputError(f"{name}: the XML refers to an outside entity, which is never resolved") from None
    except (ParseError, LookupError) as error:
        raise InputError(f"{name}: the XML is not well formed: {error}") from None
    if not is_alignment:
        raise InputError(f"{name}: the XML holds no Alignment element")
    columns = {role: as_bytes([cell.get(tag) for cell in cells]) for role, tag in _ROLES.items()}
    context.notices.describe_input(
        InputInfo(context.role or catalogue.role, context.source or name, ALIGNMENT.name, _ROLES)
    )
    context.notices.log_once(f"recognised the layout: {ALIGNMENT.name}")
    return Chunk(name, columns, lambda row: f"{name}, cell {row + 1}", decimal_comma="if unambiguous")
