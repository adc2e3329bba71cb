apt_install tmux zsh fish
