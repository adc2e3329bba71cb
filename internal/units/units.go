// Package units writes sizes for people.
package units

import "fmt"

// Bytes formats a size in binary units, such as "12 bytes" or "1.2 GiB".
func Bytes[Size int | int64 | uint64](size Size) string {
	if size == 1 {
		return "1 byte"
	}
	if size < 1024 {
		return fmt.Sprintf("%d bytes", size)
	}
	const prefixes = "KMGTPE"
	value, prefix := float64(size)/1024, 0
	for ; value >= 1023.95; prefix++ { // More would print as 1024.0.
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, prefixes[prefix])
}
