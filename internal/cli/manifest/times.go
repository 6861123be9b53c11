package manifest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// checkTimes names the field of a bad duration or time, which their own decoders do not.
// It leaves other faults to the decoder.
func checkTimes(value json.RawMessage, goType reflect.Type, path string) error {
	if value == nil || string(value) == "null" {
		return nil
	}
	switch {
	case goType == reflect.TypeFor[metav1.Duration]():
		var duration metav1.Duration
		if json.Unmarshal(value, &duration) != nil || duration.Duration <= 0 {
			return fmt.Errorf(
				"%s is %s, and must be a positive duration in h, m, s or ms, such as 30s, 5m or 24h", path, value)
		}
	case goType == reflect.TypeFor[metav1.Time]():
		if json.Unmarshal(value, new(metav1.Time)) != nil {
			return fmt.Errorf(
				"%s is %s, and must be a date with a time and a zone, such as 2030-01-01T00:00:00Z", path, value)
		}
	case goType.Kind() == reflect.Pointer:
		return checkTimes(value, goType.Elem(), path)
	case goType.Kind() == reflect.Slice:
		var items []json.RawMessage
		_ = json.Unmarshal(value, &items)
		for i, item := range items {
			if err := checkTimes(item, goType.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case goType.Kind() == reflect.Struct:
		var members map[string]json.RawMessage
		_ = json.Unmarshal(value, &members)
		for _, field := range reflect.VisibleFields(goType) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if err := checkTimes(members[name], field.Type, strings.TrimPrefix(path+"."+name, ".")); err != nil {
				return err
			}
		}
	}
	return nil
}
