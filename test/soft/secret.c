/* SPDX-License-Identifier: BSD-2-Clause */
/* Only those who know the secret connect over TCP, and every refusal says what to do. */
#include "particulars.h"

#include <limits.h>
#include <sys/stat.h>

static char home[PATH_MAX - 32], file[PATH_MAX];

static void use_new_home(void)
{
	const char *scratch = getenv("TMPDIR");

	snprintf(home, sizeof(home), "%s/home-XXXXXX", scratch ? scratch : "/tmp");
	REQUIRE(mkdtemp(home));
	snprintf(file, sizeof(file), "%s/.dapl-secret", home);
	setenv("HOME", home, 1);
	unsetenv("DAPL_SECRET");
}

static void save(const char *text, mode_t mode)
{
	FILE *stream = fopen(file, "we");

	REQUIRE(stream && fputs(text, stream) >= 0 && !fclose(stream) && !chmod(file, mode));
}

/* Settings are read at each open. */
static void open_with(struct side *side, const char *name, const char *value)
{
	setenv(name, value, 1);
	side_listen(side);
	unsetenv(name);
}

/* If the caller tried again, it would do so for longer than the test waits. */
static void use_tcp_with_long_grace(void)
{
	use_path(TCP);
	setenv("DAPL_CONNECT_GRACE_MS", "60000", 1);
	capture_stderr();
}

static void expect_refused_with(const char *at_caller, const char *at_listener)
{
	start_calling(a, b->qualifier);
	expect_refusal(a);
	EVENTUALLY(was_said("NON_PEER_REJECTED", at_caller));
	EVENTUALLY(was_said("refused 127.0.0.1", at_listener));
	expect_empty(b->cr_evd);
}

LOCAL_TEST(different_secrets_are_refused_with_the_remedy)
{
	const char *line = "the secrets differ: give both ends the same ~/.dapl-secret, or the "
			   "same DAPL_SECRET";

	use_tcp_with_long_grace();
	open_with(a, "DAPL_SECRET", "one");
	open_with(b, "DAPL_SECRET", "One");
	expect_refused_with(line, line);
}

LOCAL_TEST_EACH(the_check_is_not_turned_off_at_one_end, 2)
{
	use_tcp_with_long_grace();
	side_listen(_i ? a : b);
	open_with(_i ? b : a, "DAPL_AUTH", "0");
	expect_refused_with("only one end has DAPL_AUTH=0", "only one end has DAPL_AUTH=0");
}

static const struct {
	char *adapter;
	const char *name, *value;
} without_a_file[] = {
	{ "tcp", "DAPL_AUTH", "0" },
	{ "tcp", "DAPL_SECRET", "given" },
	{ "shm-tcp", "DAPL_AUTH", "1" },
	{ "shm", "DAPL_AUTH", "1" },
};

/* Each works with an empty home folder, which it leaves empty, and with none. */
LOCAL_TEST_EACH(some_jobs_need_no_file, 2 * COUNT_OF(without_a_file))
{
	use_new_home();
	if (_i % 2)
		EQUAL(rmdir(home), 0);
	ia_name = without_a_file[_i / 2].adapter;
	setenv(without_a_file[_i / 2].name, without_a_file[_i / 2].value, 1);
	capture_stderr();
	connect_pair(a, b);
	exchange(a, b, 100);
	EQUAL(captured_lines(), 0);
	REQUIRE(_i % 2 || !rmdir(home));
}

static const char *const savings[] = { "two words", "two words\n", "two words\r\n",
				       "\xef\xbb\xbftwo words\r\n\r\n" };

LOCAL_TEST_EACH(what_an_editor_adds_is_no_part_of_the_secret, COUNT_OF(savings))
{
	use_path(TCP);
	use_new_home();
	save(savings[_i], 0400);
	open_with(a, "DAPL_SECRET", "two words");
	connect_pair(a, b);
}

static const struct {
	const char *text; /* NULL if there is no home folder */
	mode_t mode;
	const char *cause;
} bad_files[] = {
	{ "right", 0640, "chmod 600" },
	{ "right", 0604, "chmod 600" },
	{ "\r\n", 0600, "it is empty" },
	{ NULL, 0, "No such file or directory; DAPL_SECRET" },
};

/* The end that has the file is the listener, and then the caller. Mending it needs no restart. */
LOCAL_TEST_EACH(a_file_that_cannot_be_used_is_named, 2 * COUNT_OF(bad_files))
{
	const char *cause = bad_files[_i / 2].cause;
	const char *theirs = "the peer cannot read its secret";

	use_tcp_with_long_grace();
	use_new_home();
	if (bad_files[_i / 2].text)
		save(bad_files[_i / 2].text, bad_files[_i / 2].mode);
	else
		EQUAL(rmdir(home), 0);
	open_with(_i % 2 ? b : a, "DAPL_SECRET", "right");
	side_listen(b);
	expect_refused_with(_i % 2 ? cause : theirs, _i % 2 ? theirs : cause);
	REQUIRE(was_said(file, cause));

	mkdir(home, 0700);
	save("right", 0600);
	a->ep = NULL;
	connect_pair(a, b);
}

/* Every thread of this program has these taken out of its stack. */
static _Thread_local volatile char large_variables[256 * KIB];

/* The service thread needs the most stack for this, so the script repeats it under 'ulimit -s'. */
LOCAL_TEST(the_first_connection_makes_a_private_file)
{
	struct stat status;

	large_variables[0]++;
	use_path(TCP);
	use_new_home();
	umask(0);
	side_listen(b);
	EQUAL(stat(file, &status), -1);
	connect_pair(a, b);
	EQUAL(stat(file, &status), 0);
	EQUAL(status.st_mode & 07777, 0600);
	REQUIRE(status.st_size >= 64);
	REQUIRE(!unlink(file) && !rmdir(home));
}

enum {
	RANKS = 200
};

static pthread_barrier_t *all_have_written;

/* No process may name its file until every one has found none, and has written its own. */
int fsync(int fd)
{
	if (all_have_written)
		pthread_barrier_wait(all_have_written);
	return fd < 0 ? -1 : 0;
}

LOCAL_TEST(processes_that_make_the_file_at_once_all_agree)
{
	uint8_t(*proofs)[SHA256_DIGEST_SIZE] = shared_memory(RANKS * sizeof(*proofs));
	pthread_barrierattr_t shared;
	pid_t ranks[RANKS];

	use_new_home();
	all_have_written = shared_memory(sizeof(*all_have_written));
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	EQUAL(pthread_barrier_init(all_have_written, &shared, RANKS), 0);
	for (int i = 0; i < RANKS; i++) {
		struct soft_secret secret = { 0 };

		ranks[i] = fork_child();
		if (ranks[i])
			continue;
		REQUIRE(soft_secret_load(&secret));
		soft_secret_prove(&secret, &(struct soft_transcript){ 0 }, true, proofs[i]);
		_exit(0);
	}
	for (int i = 0; i < RANKS; i++) {
		require_clean_exit(ranks[i]);
		REQUIRE(!memcmp(proofs[i], proofs[0], sizeof(*proofs)));
	}
	REQUIRE(!unlink(file) && !rmdir(home));
}

static bool mentions(const struct soft_hello *hello, const char *text)
{
	return memmem(hello, soft_hello_size(hello), text, strlen(text));
}

static void pass_on(struct raw *from, struct raw *to, int type)
{
	EQUAL(raw_hear(from), type);
	REQUIRE(!mentions(&from->theirs, RAW_SECRET));
	EQUAL(mentions(&from->theirs, "private"), type == SOFT_REQUEST);
	if (type != SOFT_ACCEPT && type != SOFT_READY)
		expect_empty(b->cr_evd);
	to->ours = from->theirs;
	raw_say(to, type);
}

/* The test stands between two adapters. */
LOCAL_TEST(the_wire_shows_no_secret_and_no_private_data_before_the_proofs)
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(TCP, &qualifier);
	struct raw caller, server;

	/* A proof holds for one qualifier, so the server has the same one, on another address. */
	ia_name = "tcp-next-door";
	side_open(b);
	OK(dat_psp_create(b->ia, qualifier, b->cr_evd, DAT_PSP_CONSUMER_FLAG, &b->psp));
	server = (struct raw){ TCP, connect_on_loopback("127.0.1.1", qualifier),
			       .files = { -1, -1 } };
	use_path(TCP);
	start_calling(a, qualifier);
	raw_answer(&caller, listener, TCP);
	pass_on(&caller, &server, SOFT_HELLO);
	pass_on(&server, &caller, SOFT_CHALLENGE);
	pass_on(&caller, &server, SOFT_REQUEST);
	OK(dat_cr_accept(expect_request(b), make_ep(b, usual_attr()), 0, NULL));
	pass_on(&server, &caller, SOFT_ACCEPT);
	pass_on(&caller, &server, SOFT_READY);
	expect_event(b->connect_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
}

enum forgery {
	REPLAYED,  /* from an earlier handshake in which this end said all the same */
	REFLECTED, /* the proof for the other role */
	FOR_ANOTHER_QUALIFIER,
	ONE_BIT_OFF,
	SKIPPED, /* the message that should follow the proofs comes first */
	FORGERIES
};

static void forge(struct raw *raw, enum forgery forgery, bool caller, const uint8_t *earlier)
{
	struct soft_secret secret = { 0 };

	soft_secret_init(&secret, RAW_SECRET);
	raw_prove(raw, caller);
	raw->transcript.qualifier += forgery == FOR_ANOTHER_QUALIFIER;
	soft_secret_prove(&secret, &raw->transcript, caller != (forgery == REFLECTED),
			  raw->ours.proof);
	raw->ours.proof[SHA256_DIGEST_SIZE - 1] ^= forgery == ONE_BIT_OFF;
	if (forgery == REPLAYED)
		memcpy(raw->ours.proof, earlier, SHA256_DIGEST_SIZE);
}

LOCAL_TEST_EACH(a_caller_without_a_fresh_proof_is_not_heard_of, FORGERIES)
{
	struct raw honest, raw;

	capture_stderr();
	raw_call(&honest, b, TCP);
	raw_greet(&honest);
	raw_say(&honest, SOFT_REQUEST);
	OK(dat_cr_reject(expect_request(b), 0, NULL));

	raw_call(&raw, b, TCP);
	if (_i != SKIPPED)
		raw_greet(&raw);
	forge(&raw, _i, true, honest.ours.proof);
	raw_say(&raw, SOFT_REQUEST);
	EQUAL(raw_hear(&raw), _i == SKIPPED ? -1 : SOFT_REFUSE);
	REQUIRE(_i == SKIPPED || raw.theirs.reason == SOFT_WRONG_SECRET);
	raw_expect_close(&raw);
	expect_empty(b->cr_evd);
}

LOCAL_TEST_EACH(a_listener_without_a_fresh_proof_is_told_nothing, FORGERIES)
{
	DAT_CONN_QUAL qualifier;
	int listener = raw_listen(TCP, &qualifier);
	struct raw honest, raw;

	use_tcp_with_long_grace();
	start_calling(b, qualifier);
	raw_answer(&honest, listener, TCP);
	EQUAL(raw_hear(&honest), SOFT_HELLO);
	raw_prove(&honest, false);
	raw_say(&honest, SOFT_CHALLENGE);
	EQUAL(raw_hear(&honest), SOFT_REQUEST);

	start_calling(a, qualifier);
	raw_answer(&raw, listener, TCP);
	EQUAL(raw_hear(&raw), SOFT_HELLO);
	forge(&raw, _i, false, honest.ours.proof);
	raw_say(&raw, _i == SKIPPED ? SOFT_ACCEPT : SOFT_CHALLENGE);
	EQUAL(raw_hear(&raw), _i == SKIPPED ? -1 : SOFT_REFUSE);
	EQUAL(raw_hear(&raw), -1);
	expect_connection(a, a->ep,
			  _i == SKIPPED ? DAT_CONNECTION_EVENT_BROKEN
					: DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

/* Each refusal has a line of its own, so leaving out repeats would not be enough. */
LOCAL_TEST(a_listener_goes_on_serving_and_limits_its_lines)
{
	const int callers = 300;
	struct raw raw;

	use_tcp_with_long_grace();
	for (int i = 0; i < callers; i++) {
		raw_call(&raw, b, TCP);
		if (i % 2)
			raw_greet(&raw);
		memset(raw.ours.proof, 0, sizeof(raw.ours.proof));
		raw.ours.authenticates = 0;
		raw_say(&raw, i % 2 ? SOFT_REQUEST : SOFT_HELLO);
		EQUAL(raw_hear(&raw), SOFT_REFUSE);
		raw_expect_close(&raw);
	}
	connect_pair(a, b);
	exchange(a, b, 100);
	REQUIRE(was_said("refused", "the secrets differ"));
	REQUIRE(captured_lines() < callers / 4);
}
