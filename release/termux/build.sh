# shellcheck shell=bash disable=SC2034
# A recipe for termux-packages. scripts/release writes it to dist/ with the address and the version filled in.
TERMUX_PKG_HOMEPAGE=@SOURCE_URL@
TERMUX_PKG_DESCRIPTION="A complete AI coding agent in one tiny binary"
TERMUX_PKG_LICENSE="MIT"
TERMUX_PKG_MAINTAINER="@termux"
TERMUX_PKG_VERSION="@VERSION@"
TERMUX_PKG_SRCURL=git+@SOURCE_URL@
TERMUX_PKG_GIT_BRANCH="v${TERMUX_PKG_VERSION}"
TERMUX_PKG_SUGGESTS="git, termux-api"
TERMUX_PKG_BUILD_IN_SRC=true
TERMUX_PKG_AUTO_UPDATE=true

termux_step_pre_configure() {
	termux_setup_rust
}

termux_step_post_make_install() {
	# That builds for the host, whose compiler does not take Android's flags.
	env -u CC -u CFLAGS -u CPPFLAGS -u AR scripts/write-manuals "$TERMUX_PREFIX"
}
