// A static bundle has no C library to look names up with.
//
//go:debug netdns=go
package main
