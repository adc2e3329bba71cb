package server

import (
	"net/http"
	"sync"
)

const (
	// HeapBytes is what a server's process should keep its heap under, garbage included, to stay within its stated bound.
	HeapBytes = 320 << 20
	// maxHeldBytes bounds the memory of all requests under way: their bodies, prompts, grammars and answers.
	maxHeldBytes = 128 << 20
	// The last reserveBytes are for small requests and for replies that have begun, which large ones must not crowd out.
	reserveBytes, smallRequestBytes = 16 << 20, 64 << 10
)

var (
	errBudgetFull = refuse(http.StatusServiceUnavailable, "the requests under way have reached the limit of %d MiB in all; try again shortly", maxHeldBytes>>20)
	errOverBudget = invalid("the request and its answer would take more than the limit of %d MiB; ask for less at a time, or stream the answer", maxHeldBytes>>20)
)

// A budget counts the memory that a server's requests hold. Its zero value is empty.
type budget struct {
	mutex   sync.Mutex
	held    int
	sharers map[sized]int
}

// A sized value, such as a grammar, counts once however many requests hold it.
type sized interface{ Size() int }

// An account is one request's part of a budget. It is safe for concurrent use.
type account struct {
	budget *budget
	held   int
	shared []sized
	closed bool
}

// hold counts more bytes until release or close, unless they do not fit.
func (a *account) hold(bytes int) error { return a.add(bytes, maxHeldBytes-reserveBytes) }

// grow is hold for a reply that has begun.
func (a *account) grow(bytes int) error { return a.add(bytes, maxHeldBytes) }

func (a *account) release(bytes int) { _ = a.add(-bytes, maxHeldBytes) }

func (a *account) add(bytes, limit int) error {
	b := a.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if a.held+bytes <= smallRequestBytes {
		limit = maxHeldBytes
	}
	switch {
	case a.held+bytes > limit:
		return errOverBudget
	case b.held+bytes > limit:
		return errBudgetFull
	case !a.closed: // the engine may be a token late in learning that the client has left
		a.held, b.held = a.held+bytes, b.held+bytes
	}
	return nil
}

// share counts a value until the last account that shares it is closed.
func (a *account) share(value sized) error {
	b := a.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.sharers[value] == 0 {
		if size := value.Size(); b.held+size > maxHeldBytes || size > smallRequestBytes && b.held+size > maxHeldBytes-reserveBytes {
			return errBudgetFull
		}
		b.held += value.Size()
	}
	if b.sharers == nil {
		b.sharers = map[sized]int{}
	}
	b.sharers[value]++
	a.shared = append(a.shared, value)
	return nil
}

func (a *account) close() {
	b := a.budget
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.held -= a.held
	for _, value := range a.shared {
		if b.sharers[value]--; b.sharers[value] == 0 {
			b.held -= value.Size()
			delete(b.sharers, value)
		}
	}
	a.held, a.shared, a.closed = 0, nil, true
}

func (b *budget) bytes() int {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.held
}
