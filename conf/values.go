package conf

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nextid-project/nextid/generator"
)

// value is a pflag.Value for any type that has a parser.
type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v *value[T]) Type() string   { return v.kind }
func (v *value[T]) String() string { return v.format(*v.target) }

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target = parsed
	}
	return err
}

func stringValue(target *string, kind string, clean func(string) string) *value[string] {
	parse := func(s string) (string, error) { return clean(s), nil }
	return &value[string]{target, kind, parse, func(s string) string { return s }}
}

func text(target *string, kind string) *value[string] {
	return stringValue(target, kind, strings.TrimSpace)
}
func path(target *string) *value[string]   { return stringValue(target, "path", expandHome) }
func secret(target *string) *value[string] { return stringValue(target, passwordKind, strings.Clone) }

// Values of these kinds are never shown.
const (
	passwordKind    = "password"
	databaseURLKind = "database-url" // It may hold a password.
)

func isSecret(v pflag.Value) bool { return v.Type() == passwordKind || v.Type() == databaseURLKind }

func integer[T int | int64](target *T, least, most T) *value[T] {
	parse := func(s string) (T, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return 0, fmt.Errorf("%.80q is not a whole number from %d to %d", s, least, most)
		}
		return T(n), nil
	}
	return &value[T]{target, "n", parse, func(n T) string { return strconv.FormatInt(int64(n), 10) }}
}

func moment(target *time.Time) *value[time.Time] {
	format := func(t time.Time) string { return t.Format(time.RFC3339Nano) }
	return &value[time.Time]{target, "time", generator.ParseTime, format}
}

func duration(target *time.Duration, least, most time.Duration) *value[time.Duration] {
	parse := func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(squeeze(s))
		if err != nil || d < least || d > most {
			return 0, fmt.Errorf("%.80q is not a duration from %v to %v, with a unit such as us, ms or s",
				s, least, most)
		}
		return d, nil
	}
	return &value[time.Duration]{target, "duration", parse, time.Duration.String}
}

// patterns adds to those that it has, so its setting may be repeated.
func patterns(target *[]string) *value[[]string] {
	const most, longest = 256, 1024
	parse := func(s string) ([]string, error) {
		all := slices.Concat(*target, strings.Fields(s))
		if len(all) > most || slices.ContainsFunc(all, func(pattern string) bool { return len(pattern) > longest }) {
			return nil, fmt.Errorf("there may be %d patterns, of %d bytes each", most, longest)
		}
		return all, nil
	}
	return &value[[]string]{target, "glob", parse, func(all []string) string { return strings.Join(all, " ") }}
}

// sizeUnits are Redis's.
var sizeUnits = map[string]int64{
	"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func size(target *int64, least int64) *value[int64] {
	parse := func(s string) (int64, error) {
		squeezed := squeeze(s)
		digits := strings.TrimRight(squeezed, "kmgib")
		n, err := strconv.ParseInt(digits, 10, 64)
		unit, known := sizeUnits[squeezed[len(digits):]]
		if err != nil || !known || n < 0 || n > math.MaxInt64/unit {
			return 0, fmt.Errorf("%.80q is not a size such as 200mb or 2gb", s)
		}
		if n*unit < least {
			return 0, fmt.Errorf("%.80q is less than %d bytes", s, least)
		}
		return n * unit, nil
	}
	return &value[int64]{target, "size", parse, func(n int64) string { return strconv.FormatInt(n, 10) }}
}

type named[T comparable] struct {
	name  string
	value T
}

func choice[T comparable](target *T, options ...named[T]) *value[T] {
	var names []string
	for _, option := range options {
		names = append(names, option.name)
	}
	parse := func(s string) (T, error) {
		if at := slices.Index(names, squeeze(s)); at >= 0 {
			return options[at].value, nil
		}
		return *new(T), fmt.Errorf("%.80q is not one of %s", s, strings.Join(names, ", "))
	}
	format := func(v T) string {
		return names[slices.IndexFunc(options, func(o named[T]) bool { return o.value == v })]
	}
	return &value[T]{target, strings.Join(names, "|"), parse, format}
}

func yesNo(target *bool) *value[bool] {
	parse := func(s string) (bool, error) {
		switch squeeze(s) {
		case "yes", "true", "on", "1":
			return true, nil
		case "no", "false", "off", "0":
			return false, nil
		}
		return false, errors.New("it must be yes or no")
	}
	format := func(yes bool) string {
		if yes {
			return "yes"
		}
		return "no"
	}
	return &value[bool]{target, "yes|no", parse, format}
}

// squeeze drops spaces and letter case.
func squeeze(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), "")) }
