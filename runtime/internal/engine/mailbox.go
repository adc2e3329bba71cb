package engine

import "sync"

// A mailbox carries a reply from the scheduler, which never waits, to its reader.
type mailbox struct {
	ready chan<- struct{} // signalled when there is news
	mutex sync.Mutex
	news  news
}

// news is the tokens that are unread, and the latest of everything else.
type news struct {
	tokens   []Token
	progress Progress
	timings  Timings
	scored   bool // the prompt has just been, with these scores
	scores   []Token

	ended      bool
	finish     Finish
	stopString string
	err        error
}

func (m *mailbox) post(update func(*news)) {
	m.mutex.Lock()
	update(&m.news)
	m.mutex.Unlock()
	signal(m.ready)
}

// collect overwrites n, and takes the memory of its tokens in exchange.
func (m *mailbox) collect(n *news) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	clear(n.tokens)
	spare := n.tokens[:0]
	*n = m.news
	m.news.tokens, m.news.scored, m.news.scores = spare, false, nil
}
