"""Which features were measured from a scan, by their names. The `clinical_only` baseline is not given them."""

import re

from alzray.cohort.names import spaced

# Parts of the brain whose names mean nothing else.
_REGION = (
    r"((para)?hippo(camp(us|i|al))?|hipp|(pre|para)?subiculum|amygdalae?|(ento|peri)rhinal|ventricles?|latvent|"
    r"ventraldc|fusiform|midtemp|cingul(ate|um)|(pre)?cuneus|insular?|(pre|post|para)central|(peri)?calcarine|"
    r"supramarginal|bankssts|pars(opercularis|orbitalis|triangularis)|orbitofrontal|(hypo)?thalam(us|ic)|putamen|"
    r"caudate|pallid(um|us)|accumbens|cerebellum|callosum|gyrus|gyri|sulcus|sulci|brain ?stem|whole ?brain|"
    r"(gr[ae]y|white) ?matter|supratentorial|choroid ?plexus|optic ?chiasm|cerebrum|(mid|fore)brain|pons|fornix|"
    r"striatum|basal ?ganglia|basalis|coeruleus|substantia ?nigra|claustrum|uncus|operculum|planum)"
)
# These are parts of the brain only with a side or a measure: WM is working memory too, and HCV a virus.
_MAY_BE_REGION = (
    r"((pre)?frontal|temporal|parietal|occipital|lingual|angular|central|cerebral|(sub)?cort(ex|ical)?|ctx|brain|"
    r"intracranial|ventricular|vent|csf|gr[ae]y|white|[gw]m|hcv?|mtl|lobes?|lobar|lesions?|vessel|mask|roi|mri|cc|"
    r"cerebellar|ca[1-4]|dentate|fimbria|hata|ad ?sig(nature)?)"
)
_SIDE = (
    r"(left|right|[lr]h?|bilat(eral)?|(sup|inf|ant|post)erior|middle|medial|lateral|rostral|caudal|dorsal|ventral|"
    r"transverse|pole)"
)
_SIZE = r"(vol(ume(s|try)?|s)?|thick(ness|avg|std|nessstd)?|thk|atrophy|[mc]m3)"
_MEASURE = (
    rf"({_SIZE}|(surf|surface)?area|(mean|gaus)?curv(ature)?|(fold|curv)ind|gyrification|size|fraction|"
    r"density|asymmetry|(hyp(er|o))?intensit(y|ies)|enlargement|occupancy|fa|md|cbf|gm)"
)
# What only a scan shows.
_FINDING = (
    r"(atrophy|microbleeds?|lacunes?|hyp(er|o)intensit(y|ies)|wm[hl]s?|mta|gca|icv|[es]?tiv|n?wbv|tbv|bpf|[gw]mv|fdg|"
    r"av45|av1451|pib|fbb|(amyloid|tau)pet|meanthickness|surfaceholes|brainage|totalintracranial|cccentral|"
    r"fazekas|scheltens|koedam)"
)
_NEUTRAL = (
    r"(\d++|(?<=\d)(st|nd|rd|th)|total|tot|mean|avg|average|sum|whole|global|estimated|norm(ali[sz]ed)?|adj(usted)?|"
    r"corrected|raw|rel(ative)?|ratio|percent|pct|score|scale|rating|grade|count|number|load|burden|index|[nz]|log|"
    r"change|delta|diff|slope|rate|annual|gap|bl|baseline|m(?=\d)|ml|mm|of|in|to|non|not|seg|vox|surf|proper|corpus|"
    r"nucleus|globus|isthmus|head|body|tail|fissure|deep|periventricular|third|fourth|parenchymal?|pet|nacc|"
    r"sup|inf|ant|post|mid|med|lat|pvh?|dwmh?)"
)
_ANY = f"({_REGION}|{_MAY_BE_REGION}|{_SIDE}|{_MEASURE}|{_FINDING}|{_NEUTRAL})"
_TELLING = f"({_SIDE}|{_MEASURE})"

# For a name without its spaces, all of whose words are known. They are few, or a match could take very long.
_WHOLE_NAME = re.compile(
    rf"(?={_ANY}{{1,10}}$){_ANY}*"
    rf"({_REGION}|{_FINDING}|{_MAY_BE_REGION}{_ANY}*{_TELLING}|{_TELLING}{_ANY}*{_MAY_BE_REGION}){_ANY}*"
)
# For a name with spaces between its words, some of which may be unknown: what a tool wrote, or a region's measure.
_AMONG_WORDS = re.compile(
    rf"^([lr]h .* {_MEASURE}$|(ctx|wm) [lr]h |st\d+(sv|cv|sa|ta|ts)\b)|"
    r"\b(free ?surfer|synth ?seg|aseg|aparc|[a-z]*suvr|centiloids?|fazekas|scheltens|koedam|wmh|"
    r"hippocamp(us|i)|entorhinal|amygdalae?|ashs|cat12|muse volume|spare ?(ad|ba)|brain ?(age|pad)|"
    rf"{_REGION}\b.*\b{_TELLING}|{_TELLING}\b.*\b{_REGION}|"
    rf"({_REGION}|{_MAY_BE_REGION})( {_SIDE})? ?{_SIZE}|{_SIZE}( of| {_SIDE})* {_MAY_BE_REGION})\b"
)
# In capitals, as NACC writes them, since RENT is the right entorhinal cortex.
_NACC = re.compile(
    r"NACC(BRNV|WMVL)|CERE(ALL|TISS|CSF|GR|WH)|THIRVENT|(FRONT|OCCIP|PAR|TEMP)(GRY|WHT|CSF)|"
    r"[LR]?((FR|OCC?|PAR)CORT|TEMPCOR)|[LR](CAC|CMF|CUN|ENT|FUS|INSULA|ISTHC|LATOCC|LING|(LAT|MED)ORBF?|"
    r"(INF|MID|SUP|TR)(TEMP?|PAR|FR|MAR)|PAR(CEN|HIP|SOP|ORB|TRI)|PERCAL|(POS|PRE)C[EIU]N|ROS(ANC|MF))M?"
)
_SOMETHING_ELSE = re.compile(
    r"(left|right) ?ventricular|qc|\b((ad)?renal|kidney|bone|heart|cardiac|ef|ejection|rnfl|retinal?|skin)\b"
)


def is_scan_measure(name: str) -> bool:
    """Whether a column's name is that of something measured from a scan. In doubt it is not.

    >>> [is_scan_measure(name) for name in ("left_hippocampus_volume", "lh_insula", "TemporalOrientation")]
    [True, True, False]
    """
    words = spaced(name)[:200]
    if _SOMETHING_ELSE.search(words):
        return False
    return bool(_WHOLE_NAME.fullmatch(words.replace(" ", "")) or _AMONG_WORDS.search(words) or _NACC.fullmatch(name))


def may_be_derived(name: str) -> bool:
    """Whether a measure of the scan may be more than a plain size or rating, as `dFazekas` and `WMH_log` are."""
    key = spaced(name)[:200].replace(" ", "")
    return is_scan_measure(name) and bool(re.search("log|rate|annual", key) or not _WHOLE_NAME.fullmatch(key))
