"""The names of months and weekdays, and the words that stand around a date, in the most used languages."""

import re
import unicodedata
from functools import cache, lru_cache

# Every row has English, Spanish, French, German, Portuguese, Italian, Dutch, Indonesian, Turkish, Polish, Vietnamese,
# Russian, Arabic, Hindi and Bengali. A name that several share is given once, and `_` stands for a space.
_MONTHS = (
    """january jan enero ene janvier janv januar jänner jän janeiro gennaio gen januari ocak oca styczeń stycznia sty
    tháng_một tháng_giêng январь января янв يناير كانون_الثاني جانفي जनवरी जन জানুয়ারী জানুয়ারি জানু""",
    """february feb febrero février févr fév februar febr fevereiro febbraio februari şubat şub luty lutego lut
    tháng_hai февраль февраля фев февр فبراير شباط فيفري फ़रवरी फ़र ফেব্রুয়ারী ফেব্রুয়ারি ফেব""",
    """march mar marzo mars märz maerz mrz março maart mrt maret mart marzec marca
    tháng_ba март марта мар مارس آذار मार्च মার্চ""",
    """april apr abril abr avril avr aprile nisan nis kwiecień kwietnia kwi
    tháng_tư апрель апреля апр أبريل نيسان أفريل अप्रैल এপ্রিল এপ্রি""",
    """may mayo mai maio maggio mag mei mayıs maj maja
    tháng_năm май мая مايو أيار ماي मई মে""",
    """june jun junio juin juni junho giugno giu haziran haz czerwiec czerwca cze
    tháng_sáu июнь июня июн يونيو حزيران جوان जून জুন""",
    """july jul julio juillet juil juli julho luglio lug temmuz tem lipiec lipca lip
    tháng_bảy июль июля июл يوليو تموز جويلية يوليوز जुलाई जुल জুলাই জুল""",
    """august aug agosto ago août augustus agustus agu agt ağustos sierpień sierpnia sie
    tháng_tám август августа авг أغسطس آب أوت غشت अगस्त अग আগস্ট আগ""",
    """september sep sept septiembre setiembre septembre setembro set settembre eylül eyl wrzesień września wrz
    tháng_chín сентябрь сентября сен сент سبتمبر أيلول شتنبر सितंबर सितम्बर सित সেপ্টেম্বর সেপ সেপ্ট""",
    """october oct octubre octobre oktober okt outubro out ottobre ott ekim eki październik października paź
    tháng_mười октябрь октября окт أكتوبر تشرين_الأول अक्टूबर अक्तूबर अक्टू अक्तू অক্টোবর অক্টো""",
    """november nov noviembre novembre novembro kasım kas listopad listopada lis
    tháng_mười_một ноябрь ноября ноя нояб نوفمبر تشرين_الثاني نونبر नवंबर नवम्बर नव নভেম্বর নভে""",
    """december dec diciembre dic décembre déc dezember dez dezembro dicembre desember des aralık ara grudzień grudnia
    gru tháng_mười_hai tháng_chạp декабрь декабря дек ديسمبر كانون_الأول دجنبر दिसंबर दिसम्बर दिस ডিসেম্বর ডিসে""",
)
# These rows have Chinese, Japanese and Korean too.
_WEEKDAYS = (
    """monday mon lunes lun lundi montag mo segunda-feira segunda seg lunedì maandag ma senin sen pazartesi pzt
    poniedziałek pon thứ_hai thứ_2 th_2 понедельник пн الاثنين सोमवार सोम সোমবার সোম 一 月 월""",
    """tuesday tue tues martes mar mardi dienstag di terça-feira terça ter martedì dinsdag selasa sel salı sal
    wtorek wt thứ_ba thứ_3 th_3 вторник вт الثلاثاء मंगलवार मंगल মঙ্গলবার মঙ্গল 二 火 화""",
    """wednesday wed miércoles mié mercredi mer mittwoch mi quarta-feira quarta qua mercoledì woensdag wo rabu rab
    çarşamba çar środa śr thứ_tư thứ_4 th_4 среда ср الأربعاء बुधवार बुध বুধবার বুধ 三 水 수""",
    """thursday thu thur thurs jueves jue jeudi jeu donnerstag do quinta-feira quinta qui giovedì gio donderdag kamis
    kam perşembe per czwartek czw thứ_năm thứ_5 th_5 четверг чт الخميس गुरुवार गुरु बृहस्पतिवार
    বৃহস্পতিবার বৃহস্পতি 四 木 목""",
    """friday fri viernes vie vendredi ven freitag fr sexta-feira sexta sex venerdì vrijdag vr jumat jum cuma cum
    piątek pt thứ_sáu thứ_6 th_6 пятница пт الجمعة शुक्रवार शुक्र শুক্রবার শুক্র 五 金 금""",
    """saturday sat sábado sáb samedi sam samstag sonnabend sa sabato zaterdag za sabtu cumartesi cmt
    sobota sob thứ_bảy thứ_7 th_7 суббота сб السبت शनिवार शनि শনিবার শনি 六 土 토""",
    """sunday sun domingo dom dimanche dim sonntag so domenica zondag zo minggu min pazar paz
    niedziela niedz nie chủ_nhật cn воскресенье вс الأحد रविवार रवि রবিবার রবি 日 天 일""",
)
# The year before the first of each Japanese era.
ERAS = {"令和": 2018, "R": 2018, "平成": 1988, "昭和": 1925}

# The rest are parts of patterns. A name is matched as any word and then looked up, which is far quicker to compile.
LETTER = r"[a-z\xe0-\xf6\xf8-\u01b0\u0300-\u036f\u0430-\u0451\u0621-\u0652\u0900-\u0963\u0980-\u09e3\u1ea0-\u1ef9]"
MONTH = rf"(?:(?:tháng(?: mười)?|كانون|تشرين) )?{LETTER}{{2,12}}(?!{LETTER})"
WEEKDAY = (
    rf"(?<!{LETTER})(?:(?:thứ|th) [2-7](?!\d)|(?:(?:thứ|chủ) )?{LETTER}{{2,12}}(?:-feira)?(?!{LETTER}))"
    r"|(?:星期|礼拜|[周週])[一二三四五六日天]|[月火水木金土日]曜日?|[월화수목금토일]요일"
    r"|(?<=[(（])\w(?=[)）])"
)
AFTER_DAY = r"(?:\.?[º°]|\.|er|-?го|-?е|ই|শে|লা|রা|ঠা)?(?: de\b| من)?"
BEFORE_DAY = r"(?:the|den|der|le|el|il|dia|dnia|ngày|tanggal)"
BEFORE_YEAR = r"[.॰]?(?: del?| năm|،)?"
AFTER_YEAR = r"(?: ?(?:года|roku|[гr]\.|г\b))"
BEFORE_TIME = (
    r"(?:at|um|à|a las?|às|alle(?: ore)?|ore|om|pukul|jam|saat|o(?: godz\.| godzinie)?|(?:vào )?lúc|в"
    r"|في(?: الساعة)?|الساعة|को|এ)"
)
AM = r"(?:a\.? ?m\b\.?|(?:ص|صباحًا|पूर्वाह्न|(?-i:SA|ÖÖ))(?!\w)|午前|上午|早上|清晨|凌晨|오전)"
PM = r"(?:p\.? ?m\b\.?|(?:م|مساءً|अपराह्न|(?-i:CH|ÖS))(?!\w)|午後|下午|中午|晚上|오후)"
TODAY = (
    r"(?:\b(?:today|hoy|aujourd['’]hui|nous sommes|heute|hoje|oggi|vandaag|hari ini|bugün|dziś|dzisiaj|hôm nay|сегодня"
    r"|اليوم|आज|আজ)[,:]?(?: (?:is|es|c['’]est|ist|é|è|het|adalah|jest|là|هو))*:? "
    r"|(?:今天|今日|本日|오늘)[是は은:：]? ?)"
)

# The words that tell a version such as 1.2.26 from a date.
_SOFTWARE = "|".join(
    """python numpy pandas scipy torch pytorch tensorflow django flask fastapi pydantic pytest openai anthropic
    langchain boto3 certifi pytz tzdata regex dask xarray fsspec yt-dlp pip conda npm node nodejs node\\.js java kotlin
    php linux kernel ubuntu macos ios android chrome firefox nginx docker kubernetes postgres postgresql mysql redis
    sqlite openssl cuda sdk firmware""".split()
)
_VERSION_WORD = r"v|ver|versions?|versi[oó]n|vers[aã]o|versione|versie|versi|wersj[aię]|sürüm|верси[яию]|release"
_CHANGE_WORD = r"(?:upgrad|downgrad|bump|pin)(?:e|ed|ned|ing)?(?: \S+)?"
ANNOUNCES_VERSION = (
    rf"(?i)(?:(?:(?<![^\W_])(?:{_VERSION_WORD})|版本|バージョン|버전)(?: is)?"
    rf"|\b(?:{_SOFTWARE}|{_CHANGE_WORD})(?: from| to)?)"
    r"""[-\s"'`*:=(.]{0,4}(?:[\d.]+(?:,| to| or| and| ->) )*$"""
    r"|(?:[\w\]] ?[=~<>!]= ?|(?<!=)[=~<>]=|\^|\w@)$"  # a requirement, as in numpy>=1.2.26
)
VERSION_SUFFIX = r"(?i)[-.]?(?:(?:a|b|rc|post|dev)\d|(?:alpha|beta|rc|dev|snapshot)\b)|\.\d{1,3}(?![\d.:])"
# Words that lead up to a date. Any other word in Latin letters may be the name of a package.
ANNOUNCES_DATE = (
    r"(?i)(?:(?:date|dated|datum|day|time|_at|_on)|\b(?:is|was|it's|on|of|at|by|for|from|to|and|or|since|until|till"
    r"|before|after|due|now|\w{3,}ed|expires|deadline|heute|ist|der|den|dem|am|vom|zum|bis|ab|seit|und|stand|frist"
    r"|le|du|au|el|es|del|al|hoy|fecha|em|de|dia|hoje|data|il|dal|oggi|op|van|tot|het|vandaag|dnia|jest|od|do|tarih"
    r"|bugün|tanggal|ngày))\W{0,4}$"
)
COMPARES_DATES = r"(?i)(?:date|datum|day|time|_at|_on) ?[=<>!]= ?$"


@lru_cache(maxsize=10_000)
def month_number(name: str) -> int | None:
    """1 for January."""
    return _numbers(_MONTHS).get(_folded(name))


@lru_cache(maxsize=10_000)
def weekday_number(name: str) -> int | None:
    """1 for Monday."""
    return _numbers(_WEEKDAYS).get(_folded(re.sub("星期|礼拜|[周週]|曜日?|요일", "", name)))


def month_beginnings(month: int) -> set[str]:
    """The first three letters of each of the month's names."""
    return {name[:3].partition("_")[0] for name in _MONTHS[month - 1].split()}


@cache
def _numbers(rows: tuple[str, ...]) -> dict[str, int]:
    return {_folded(name): number for number, row in enumerate(rows, 1) for name in row.split()}


def _folded(name: str) -> str:
    """Without case, accents or spaces, so that "Décembre" and "decembre" are one name."""
    letters = unicodedata.normalize("NFKD", name.upper().lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter) and letter not in " _+.")
