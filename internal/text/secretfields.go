package text

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
)

// pairLists are the fields that hold NAME=VALUE items. Any of their values may be a secret.
var pairLists = map[string]bool{"Environ": true, "BackendConfig": true, "Variables": true}

// hideFields returns a copy of a public configuration struct without its secrets. A field
// that has its own Format method is left to that. A value from outside this module, such as
// a logger, may hold anything, so it is replaced by the zero value of its type.
func hideFields[Struct any](config Struct) Struct {
	whole := reflect.ValueOf(&config).Elem()
	for field, value := range whole.Fields() {
		switch plain := value.Addr().Interface().(type) {
		case *string:
			*plain = Hide(whole.Type().Name()+field.Name, *plain)
		case *[]string:
			if pairLists[field.Name] {
				*plain = hideValues(*plain)
			}
		default:
			if isForeign(value) {
				value.Set(zeroLike(value))
			}
		}
	}
	return config
}

func hideValues(items []string) []string {
	hidden := items[:0:0]
	for _, item := range items {
		if name, value, _ := strings.Cut(item, "="); value != "" {
			item = name + "=" + Redacted
		}
		hidden = append(hidden, item)
	}
	return hidden
}

func isForeign(field reflect.Value) bool {
	if field.IsZero() {
		return false
	}
	return field.Kind() == reflect.Interface ||
		reflect.Indirect(field).Kind() == reflect.Struct && !field.Type().Implements(reflect.TypeFor[fmt.Formatter]())
}

// zeroLike returns a value of the same dynamic type that is not nil, and holds nothing.
func zeroLike(value reflect.Value) reflect.Value {
	dynamic := reflect.TypeOf(value.Interface())
	if dynamic.Kind() == reflect.Pointer {
		return reflect.New(dynamic.Elem())
	}
	return reflect.Zero(dynamic)
}

// FormatFields prints config as fmt prints any struct, without its secrets.
func FormatFields[Struct any](f fmt.State, verb rune, config Struct) {
	// A type with the same fields and no methods keeps fmt from calling config's Format again.
	named := reflect.TypeFor[Struct]()
	bare := reflect.StructOf(slices.Collect(named.Fields()))
	printed := fmt.Sprintf(fmt.FormatString(f, verb), reflect.ValueOf(hideFields(config)).Convert(bare).Interface())
	fmt.Fprint(f, strings.Replace(printed, bare.String(), named.String(), 1)) // %#v names the type.
}

// LogFields returns the fields of config that are set, without their secrets. A value from outside
// this module is given as true.
func LogFields[Struct any](config Struct) slog.Value {
	var attrs []slog.Attr
	for field, value := range reflect.ValueOf(hideFields(config)).Fields() {
		if isForeign(value) {
			attrs = append(attrs, slog.Bool(field.Name, true))
		} else if !value.IsZero() {
			attrs = append(attrs, slog.Any(field.Name, reflect.Indirect(value).Interface()))
		}
	}
	return slog.GroupValue(attrs...)
}

// MarshalFields returns [LogFields] as a JSON object.
func MarshalFields[Struct any](config Struct) ([]byte, error) {
	fields := map[string]any{}
	for _, attr := range LogFields(config).Group() {
		fields[attr.Key] = attr.Value.Any()
	}
	return json.Marshal(fields)
}
