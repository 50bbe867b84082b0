"""The sex that the dosage of X and Y shows, and the copy numbers that are then normal for them."""

from typing import NamedTuple

# Dosages here are in sets of chromosomes: 1 for a male's X, and 2 for a female's.
# Reads of other chromosomes give an absent Y a little depth.
_STRAY_Y = 0.1
# Y is mostly repeats, so its dosage is not known more exactly than this.
_Y_ERROR = 0.1
_LEAST_MIXTURE = 0.03


class Names(NamedTuple):
    major: str
    minor: str
    alike: str  # the sex with two of the major one
    unlike: str


XY, ZW = Names("X", "Y", "female", "male"), Names("Z", "W", "male", "female")


class Reading(NamedTuple):
    sex: str  # empty if unknown
    major: int  # the sets that are normal; 0: not called
    minor: int
    note: str = ""
    # Where the dosage is off for a reason other than a CNV, depth is judged against it.
    major_as_found: bool = False
    minor_as_found: bool = False


def _by_depth(x: float, y: float | None, names: Names, *, is_tumour: bool) -> Reading:
    """`y` is None where it was not sequenced."""
    if y is None:
        return Reading(names.unlike, 1, 0) if x < 1.5 else Reading(names.alike, 2, 0)
    # In a mixture of the sexes, Y has just what X lacks.
    share = min(y, 1 - y)
    mixed = min(share, 2 - x, x - 1) > _LEAST_MIXTURE and abs(x + y - 2) < max(share / 2, _Y_ERROR * (y < 0.5))
    if mixed and not is_tumour:
        note = f"a mixture of the sexes, {2 - x:.0%} {names.unlike}"
        if y < 0.5:
            return Reading(names.alike, 2, 0, note, major_as_found=True)
        return Reading(names.unlike, 1, 1, note, major_as_found=True, minor_as_found=True)
    if y > (_STRAY_Y if x < 1.5 else 0.5):
        note = f"{names.minor} is lost in {1 - y:.0%} of the cells" if y < 1 - _Y_ERROR else ""
        return Reading(names.unlike, 1, 1, note, minor_as_found=abs(y - 1) <= _Y_ERROR)
    if x >= 1.5:
        # Where reads stray to Y, they hide how much of it a mixture has; X then tells alone.
        return Reading(names.alike, 2, 0)
    note = f"one {names.major} and no {names.minor}: either was lost"
    return Reading("", 1, 0, note) if is_tumour else Reading(names.alike, 2, 0, note)


def read_sex(
    x: float | None, y: float | None, stated: str | None, names: Names, *, is_tumour: bool, heterozygous: bool = False
) -> Reading:
    """A stated sex decides what depth leaves open, and else a `heterozygous` X does.

    Where depth is plainly that of the other sex, depth decides.
    """
    if heterozygous and (y or 0) <= _STRAY_Y:
        stated = stated or names.alike
    if x is None:
        if stated or not (y and y > _STRAY_Y):
            return Reading(stated or "", 1 if stated == names.unlike else 2, int(stated == names.unlike))
        return Reading(names.unlike, 1, 1)
    found = _by_depth(x, y, names, is_tumour=is_tumour)
    if not stated or stated == found.sex:
        return found
    if x < 1.5 and (y is None or y <= _STRAY_Y):
        if stated == names.alike:
            return Reading(stated, 2, 0, found.note)
        return Reading(stated, 1, 0, "" if y is None else f"{names.minor} is lost")
    return found._replace(sex=stated, note=f"stated as {stated}, but the depth is that of a {found.sex}")
