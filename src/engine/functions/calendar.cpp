#include "engine/functions/calendar.h"

#include <algorithm>
#include <ranges>

namespace firn::engine {
namespace {

using protocol::TimeField;
using protocol::ZonePeriod;

constexpr int64_t kSecondsPerDay = 86'400;
constexpr int64_t kSecondsPer400Years = 146'097 * kSecondsPerDay;

// Floor division, which avoids the slow 128-bit division where it can.
int64_t WholeUnits(Int128 value, int64_t unit) {
  const auto narrow = static_cast<int64_t>(value);
  return narrow == value ? FloorDiv(narrow, unit) : static_cast<int64_t>(FloorDiv<Int128>(value, unit));
}

Int128 StartOf(CivilDate date) { return Int128{DaysFromCivil(date)} * kMicrosPerDay; }

// From Monday as 0. 1970 began on a Thursday.
int64_t Weekday(int64_t day) { return FloorMod<int64_t>(day + 3, 7); }

// Numbers a year, century or millennium of `length` years. None is number 0: 1 BC, the astronomical year 0, is -1.
int64_t Ordinal(int64_t year, int64_t length) {
  const int64_t count = FloorDiv(year - 1, length) + 1;
  return count > 0 ? count : count - 1;
}

}  // namespace

ZonePeriod Zone::Period(size_t index) const { return Load<ZonePeriod>(periods_.data() + index * sizeof(ZonePeriod)); }

size_t Zone::Find(int64_t& seconds) const {
  if (seconds >= protocol::kZoneRepeatsAt)
    seconds -= ((seconds - protocol::kZoneRepeatsAt) / kSecondsPer400Years + 1) * kSecondsPer400Years;
  const auto indexes = std::views::iota(size_t{1}, periods_.size() / sizeof(ZonePeriod));
  return std::ranges::upper_bound(indexes, seconds, {}, [&](size_t i) { return Period(i).start_seconds; }) -
         indexes.begin();
}

int64_t Zone::OffsetAt(Int128 instant) const {
  if (periods_.size() < sizeof(ZonePeriod)) return 0;
  int64_t seconds = WholeUnits(instant, kMicrosPerSecond);
  return Period(Find(seconds)).offset_seconds * kMicrosPerSecond;
}

int64_t Zone::OffsetOfLocal(Int128 local) const {
  if (periods_.size() < sizeof(ZonePeriod)) return 0;
  int64_t day_before = WholeUnits(local, kMicrosPerSecond) - kSecondsPerDay;
  const size_t index = Find(day_before);
  const ZonePeriod before = Period(index);
  const ZonePeriod after = Period(std::min(index + 1, periods_.size() / sizeof(ZonePeriod) - 1));
  const bool is_after = day_before + kSecondsPerDay - after.offset_seconds >= after.start_seconds;
  return (is_after ? after : before).offset_seconds * kMicrosPerSecond;
}

Int128 AddMonths(Int128 local, int32_t months) {
  const int64_t day = WholeUnits(local, kMicrosPerDay);
  const CivilDate date = CivilFromDays(day);
  const auto first_of = [&](int64_t step) {
    const int64_t month = date.year * 12 + date.month - 1 + step;
    return DaysFromCivil({FloorDiv<int64_t>(month, 12), static_cast<int>(FloorMod<int64_t>(month, 12)) + 1, 1});
  };
  return local + Int128{std::min(first_of(months) + date.day, first_of(int64_t{months} + 1)) - 1 - day} * kMicrosPerDay;
}

Age AgeBetween(Int128 end, Int128 start, bool is_backward) {
  if (is_backward) std::swap(end, start);
  const int64_t end_day = WholeUnits(end, kMicrosPerDay);
  const int64_t start_day = WholeUnits(start, kMicrosPerDay);
  const CivilDate to = CivilFromDays(end_day);
  const CivilDate from = CivilFromDays(start_day);
  Age age{(to.year - from.year) * 12 + to.month - from.month, to.day - from.day,
          static_cast<int64_t>(end - start - Int128{end_day - start_day} * kMicrosPerDay)};
  if (age.micros < 0) age = {age.months, age.days - 1, age.micros + kMicrosPerDay};
  // A month that is borrowed has as many days as the earlier time's.
  const Int128 month = StartOf({from.year, from.month, 1});
  while (age.days < 0)
    age = {age.months - 1, age.days + WholeUnits(AddMonths(month, 1) - month, kMicrosPerDay), age.micros};
  return is_backward ? Age{-age.months, -age.days, -age.micros} : age;
}

Int128 Truncate(Int128 local, TimeField field) {
  using enum TimeField;
  const auto round_down = [&](int64_t unit) { return Int128{WholeUnits(local, unit)} * unit; };
  switch (field) {
    case kMicrosecond:
      return local;
    case kMillisecond:
      return round_down(1000);
    case kSecond:
      return round_down(kMicrosPerSecond);
    case kMinute:
      return round_down(kMicrosPerMinute);
    case kHour:
      return round_down(kMicrosPerHour);
    case kDay:
      return round_down(kMicrosPerDay);
    default:
      break;
  }
  const int64_t day = WholeUnits(local, kMicrosPerDay);
  if (field == kWeek) return Int128{day - Weekday(day)} * kMicrosPerDay;
  const CivilDate date = CivilFromDays(day);
  switch (field) {
    case kMonth:
      return StartOf({date.year, date.month, 1});
    case kQuarter:
      return StartOf({date.year, (date.month - 1) / 3 * 3 + 1, 1});
    case kYear:
      return StartOf({date.year, 1, 1});
    case kDecade:
      return StartOf({FloorDiv<int64_t>(date.year, 10) * 10, 1, 1});
    case kCentury:
      return StartOf({FloorDiv<int64_t>(date.year - 1, 100) * 100 + 1, 1, 1});
    default:  // kMillennium.
      return StartOf({FloorDiv<int64_t>(date.year - 1, 1000) * 1000 + 1, 1, 1});
  }
}

int64_t Extract(Int128 local, TimeField field) {
  using enum TimeField;
  const int64_t day = WholeUnits(local, kMicrosPerDay);
  const auto time = static_cast<int64_t>(local - Int128{day} * kMicrosPerDay);
  switch (field) {
    case kMicrosecond:
    case kMillisecond:
    case kSecond:
      return time % kMicrosPerMinute;
    case kMinute:
      return time / kMicrosPerMinute % 60;
    case kHour:
      return time / kMicrosPerHour;
    default:
      break;
  }
  // An ISO week belongs to the year of its Thursday.
  const int64_t counted = field == kWeek || field == kIsoYear ? day - Weekday(day) + 3 : day;
  const CivilDate date = CivilFromDays(counted);
  switch (field) {
    case kDay:
      return date.day;
    case kMonth:
      return date.month;
    case kQuarter:
      return (date.month + 2) / 3;
    case kDecade:
      return FloorDiv<int64_t>(date.year, 10);
    case kDayOfWeek:
      return (Weekday(day) + 1) % 7;
    case kIsoDayOfWeek:
      return Weekday(day) + 1;
    case kWeek:
    case kDayOfYear:
      return (counted - DaysFromCivil({date.year, 1, 1})) / (field == kWeek ? 7 : 1) + 1;
    case kCentury:
      return Ordinal(date.year, 100);
    case kMillennium:
      return Ordinal(date.year, 1000);
    default:  // kYear and kIsoYear.
      return Ordinal(date.year, 1);
  }
}

}  // namespace firn::engine
